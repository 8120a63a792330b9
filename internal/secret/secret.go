// Package secret reads passwords and tokens from the environment or from files,
// never from flags, which other users of a machine can see. No error made here
// holds a secret.
package secret

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/nilas-io/nilas/internal/storage"
)

// IsSet reports whether the variable name, or name_FILE, is set.
func IsSet(name string) bool { return os.Getenv(name) != "" || os.Getenv(name+"_FILE") != "" }

// Read returns the variable name, or else the content of the file that
// name_FILE names. Each call reads the file again, so it can be rotated.
func Read(name string) (string, error) {
	if value := os.Getenv(name); value != "" {
		return value, nil
	}
	path := os.Getenv(name + "_FILE")
	if path == "" {
		return "", fmt.Errorf("set %s, or %s_FILE to a file that holds it", name, name)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s_FILE: %w", name, err)
	}
	return strings.TrimRight(string(content), "\r\n"), nil
}

// Tokens supply a bearer token: PREFIX_TOKEN as it is, or one got by OAuth2's
// client credentials flow for PREFIX_CREDENTIAL, which is "id:secret".
type Tokens struct {
	prefix, endpoint, scope string
	client                  *http.Client

	mu      sync.Mutex
	current *oauth2.Token
}

// NewTokens returns nil if neither secret is set. A nil transport is the default one.
func NewTokens(prefix, endpoint, scope string, transport http.RoundTripper) *Tokens {
	if !IsSet(prefix+"_TOKEN") && !IsSet(prefix+"_CREDENTIAL") {
		return nil
	}
	return &Tokens{prefix: prefix, endpoint: endpoint, scope: scope, client: &http.Client{Transport: transport, Timeout: 30 * time.Second}}
}

// Token returns a token that has not expired, and if it can, not the refused one.
func (t *Tokens) Token(ctx context.Context, refused string) (string, error) {
	if !IsSet(t.prefix + "_CREDENTIAL") {
		return Read(t.prefix + "_TOKEN")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current.Valid() && t.current.AccessToken != refused {
		return t.current.AccessToken, nil
	}
	credential, err := Read(t.prefix + "_CREDENTIAL")
	if err != nil {
		return "", err
	}
	config := clientcredentials.Config{ClientSecret: credential, TokenURL: t.endpoint, Scopes: strings.Fields(t.scope)}
	if id, password, ok := strings.Cut(credential, ":"); ok {
		config.ClientID, config.ClientSecret = id, password
	}
	t.current, err = config.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	var refusal *oauth2.RetrieveError
	if errors.As(err, &refusal) { // whose body may echo the request
		err = fmt.Errorf("the OAuth2 server answered %s %s", refusal.Response.Status, refusal.ErrorCode)
		if refusal.Response.StatusCode >= http.StatusInternalServerError {
			err = storage.Unavailable(err)
		}
	}
	if err != nil {
		return "", err
	}
	return t.current.AccessToken, nil
}
