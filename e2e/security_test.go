package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nilas-io/nilas/internal/source"
	. "github.com/nilas-io/nilas/internal/testkit"
)

// selfSigned writes a certificate that is its own authority, for both ends.
func selfSigned(t *testing.T) (certFile, keyFile string) {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		Check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return write("CERTIFICATE", Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))), write("PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(key)))
}

func serverTLS(certFile, keyFile string, clients tls.ClientAuthType) kfake.Opt {
	pair, authorities := Must(tls.LoadX509KeyPair(certFile, keyFile)), x509.NewCertPool()
	authorities.AddCert(pair.Leaf)
	return kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: authorities, ClientAuth: clients})
}

// guardedTopic returns a broker with one record, and a function that ingests it
// with the given flags and returns what nilas said if that failed.
func guardedTopic(t *testing.T, security source.Security, options ...kfake.Opt) (*kfake.Cluster, func(flags ...string) string) {
	broker := Must(kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, "events"))...))
	t.Cleanup(broker.Close)
	producer := Must(kgo.NewClient(append(Must(security.Options(t.Context())), kgo.SeedBrokers(broker.ListenAddrs()...))...))
	defer producer.Close()
	Check(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "events", Value: []byte(`{"id":1}`)}).FirstErr())
	return broker, func(flags ...string) string {
		var said bytes.Buffer
		l := NewLake(t, "", "id")
		command := l.Command("ingest", append(flags, "--key=id", "--until-caught-up", "--topic=events", "--brokers", broker.ListenAddrs()[0])...)
		command.Stderr = &said
		err := command.Run()
		if strings.Contains(said.String(), "hunter") {
			t.Errorf("a secret was shown: %s", &said)
		}
		if err != nil {
			return said.String()
		}
		l.ExpectText(`{"id":1}`)
		return ""
	}
}

func wantSaid(t *testing.T, said, want string) {
	t.Helper()
	if (said == "") != (want == "") || !strings.Contains(said, want) {
		t.Errorf("nilas said %q, want %q", said, want)
	}
}

func TestKafkaOverMutualTLS(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	_, ingest := guardedTopic(t, source.Security{CAFile: cert, CertFile: cert, KeyFile: key}, serverTLS(cert, key, tls.RequireAndVerifyClientCert))
	wantSaid(t, ingest("--tls-ca", cert, "--tls-cert", cert, "--tls-key", key), "")
	wantSaid(t, ingest("--tls", "--tls-cert", cert, "--tls-key", key), "unknown authority")
}

func TestKafkaPasswords(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	t.Setenv("NILAS_KAFKA_USERNAME", "nilas")
	t.Setenv("NILAS_KAFKA_PASSWORD_FILE", file)
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		Check(t, os.WriteFile(file, []byte("hunter2\n"), 0o600))
		_, ingest := guardedTopic(t, source.Security{SASL: mechanism}, kfake.EnableSASL(), kfake.Superuser(mechanism, "nilas", "hunter2"))
		if wantSaid(t, ingest("--sasl", mechanism), ""); mechanism == "PLAIN" {
			Check(t, os.WriteFile(file, []byte("hunter3"), 0o600))
			wantSaid(t, ingest("--sasl", mechanism), "topic events")
		}
	}
}

// The embedded broker knows neither mechanism, so the test judges what nilas presents.
func TestKafkaTokens(t *testing.T) {
	cert, key := selfSigned(t)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, password, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":"for-%s-%s-%s"}`, id, password, r.FormValue("scope"))
	}))
	defer issuer.Close()
	t.Setenv("NILAS_KAFKA_CREDENTIAL", "nilas:hunter2")
	t.Setenv("AWS_REGION", "eu-north-1")
	for mechanism, presents := range map[string]string{"OAUTHBEARER": "auth=Bearer for-nilas-hunter2-read", "AWS_MSK_IAM": `"x-amz-credential":"test-access-key/`} {
		broker, ingest := guardedTopic(t, source.Security{CAFile: cert}, serverTLS(cert, key, tls.NoClientCert))
		var accepted atomic.Int32
		broker.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
			broker.KeepControl()
			switch request := request.(type) {
			case *kmsg.SASLHandshakeRequest:
				return request.ResponseKind(), nil, request.Mechanism == mechanism
			case *kmsg.SASLAuthenticateRequest:
				response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
				if response.ErrorCode = kerr.SaslAuthenticationFailed.Code; strings.Contains(string(request.SASLAuthBytes), presents) {
					response.ErrorCode = 0
					accepted.Add(1)
				}
				if mechanism == "AWS_MSK_IAM" {
					response.SASLAuthBytes = []byte(`{"version":"2020_10_22","request-id":"1"}`)
				}
				return response, nil, true
			}
			return nil, nil, false
		})
		if wantSaid(t, ingest("--tls-ca", cert, "--sasl", mechanism, "--oauth-url", issuer.URL, "--oauth-scope", "read"), ""); accepted.Load() == 0 {
			t.Errorf("nilas did not authenticate by %s", mechanism)
		}
	}
}
