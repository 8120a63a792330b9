package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	mskiam "github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/nilas-io/nilas/internal/secret"
	"github.com/nilas-io/nilas/internal/storage"
)

// Security says how to prove who nilas is to Kafka, and the reverse. Secrets
// come from NILAS_KAFKA_* variables, and are read anew for each connection.
type Security struct {
	// TLS is implied by any of the files, and by MSK IAM.
	TLS                       bool
	CAFile, CertFile, KeyFile string
	// SASL is plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam.
	SASL string
	// OAuthURL and OAuthScope are for getting tokens by client credentials.
	OAuthURL, OAuthScope string
}

// Options returns the client options that apply s.
func (s Security) Options(ctx context.Context) (options []kgo.Opt, err error) {
	s.SASL = strings.ReplaceAll(strings.ToLower(s.SASL), "_", "-")
	if s.TLS || s.CAFile+s.CertFile+s.KeyFile != "" || s.SASL == "aws-msk-iam" {
		config, err := s.tls()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if s.SASL != "" {
		mechanism, err := s.mechanism(ctx)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return options, nil
}

func (s Security) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.CAFile != "" {
		pem, err := os.ReadFile(s.CAFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", s.CAFile)
		}
	}
	if s.CertFile+s.KeyFile == "" {
		return config, nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
		if err != nil {
			err = fmt.Errorf("the client certificate and its key: %w", err)
		}
		return &pair, err
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

func login() (user, password string, err error) {
	user, userErr := secret.Read("NILAS_KAFKA_USERNAME")
	password, err = secret.Read("NILAS_KAFKA_PASSWORD")
	return user, password, errors.Join(userErr, err)
}

func (s Security) mechanism(ctx context.Context) (sasl.Mechanism, error) {
	_, _, noLogin := login()
	scramLogin := func(context.Context) (a scram.Auth, err error) {
		a.User, a.Pass, err = login()
		return a, err
	}
	switch s.SASL {
	case "plain":
		return plain.Plain(func(context.Context) (a plain.Auth, err error) {
			a.User, a.Pass, err = login()
			return a, err
		}), noLogin
	case "scram-sha-256":
		return scram.Sha256(scramLogin), noLogin
	case "scram-sha-512":
		return scram.Sha512(scramLogin), noLogin
	case "oauthbearer":
		tokens := secret.NewTokens("NILAS_KAFKA", s.OAuthURL, s.OAuthScope, nil)
		if tokens == nil || secret.IsSet("NILAS_KAFKA_CREDENTIAL") && s.OAuthURL == "" {
			return nil, errors.New("for oauthbearer set NILAS_KAFKA_TOKEN, or NILAS_KAFKA_CREDENTIAL with --oauth-url; each also has a _FILE form")
		}
		return oauth.Oauth(func(ctx context.Context) (a oauth.Auth, err error) {
			a.Token, err = tokens.Token(ctx, "")
			return a, err
		}), nil
	case "aws-msk-iam":
		config, err := new(storage.AWS).Config(ctx)
		return mskiam.ManagedStreamingIAM(func(ctx context.Context) (mskiam.Auth, error) {
			c, err := config.Credentials.Retrieve(ctx)
			return mskiam.Auth{AccessKey: c.AccessKeyID, SecretKey: c.SecretAccessKey, SessionToken: c.SessionToken, UserAgent: "nilas"}, err
		}), err
	}
	return nil, fmt.Errorf("unknown SASL mechanism %q; they are plain, scram-sha-256, scram-sha-512, oauthbearer and aws-msk-iam", s.SASL)
}
