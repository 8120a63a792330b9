package snapshot

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/secret"
	"github.com/nilas-io/nilas/internal/storage"
)

// remoteBackend is a catalog that applies updates to the table as it finds it:
// REST or Glue.
type remoteBackend struct {
	catalog *Catalog
	done    func()
}

const catalogTimeout = time.Minute

func (c *Catalog) openREST(ctx context.Context) error {
	p := c.config.Properties
	transport := http.DefaultTransport.(*http.Transport).Clone()
	signIn, err := newSignIn(c.config.Catalog, p, transport)
	if err != nil {
		return err
	}
	options := []rest.Option{
		rest.WithWarehouseLocation(c.config.Warehouse), rest.WithPrefix(p["prefix"]), rest.WithAdditionalProps(p), rest.WithCustomTransport(signIn),
	}
	if p["rest.sigv4-enabled"] == "true" {
		config, err := c.aws.Config(ctx)
		if err != nil {
			return err
		}
		options = append(options, rest.WithAwsConfig(config), rest.WithSigV4RegionSvc(p["rest.signing-region"], cmp.Or(p["rest.signing-name"], "execute-api")))
	}
	c.backend = &remoteBackend{c, transport.CloseIdleConnections}
	ctx, cancel := c.remote(ctx)
	defer cancel()
	c.library, err = rest.NewCatalog(ctx, "nilas", c.config.Catalog, options...)
	return err
}

func restMayPass(err error) bool {
	return errors.Is(err, rest.ErrServiceUnavailable) || errors.Is(err, rest.ErrServerError) || errors.Is(err, rest.ErrCommitStateUnknown)
}

// signIn adds a bearer token to each request, and gets a new one when the
// catalog refuses it, which iceberg-go does not do.
type signIn struct {
	next   http.RoundTripper
	host   string
	tokens *secret.Tokens
}

func newSignIn(address string, p map[string]string, next http.RoundTripper) (http.RoundTripper, error) {
	for _, key := range []string{"token", "credential"} {
		if p[key] != "" {
			return nil, errors.New("give the " + key + " in NILAS_CATALOG_" + strings.ToUpper(key) + " or a file, not as a property")
		}
	}
	u, err := url.Parse(address)
	if err != nil || u.User != nil {
		return nil, errors.New("it is not a valid address without a password")
	}
	tokens := secret.NewTokens("NILAS_CATALOG", cmp.Or(p["oauth2-server-uri"], u.JoinPath("v1/oauth/tokens").String()), cmp.Or(p["scope"], "catalog"), next)
	if tokens == nil {
		return next, nil
	}
	return &signIn{next, u.Host, tokens}, nil
}

func (s *signIn) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host != s.host { // a redirect must not carry the token away
		return s.next.RoundTrip(request)
	}
	for refused := ""; ; {
		token, err := s.tokens.Token(request.Context(), refused)
		if err != nil {
			return nil, err
		}
		signed := request.Clone(request.Context())
		if original := signed.Header.Get("Authorization"); original == "" {
			signed.Header.Set("Authorization", "Bearer "+token)
		}
		if refused != "" && request.GetBody != nil {
			if signed.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err := s.next.RoundTrip(signed)
		const authenticationTimeout = 419
		if err != nil || refused != "" || response.StatusCode != http.StatusUnauthorized && response.StatusCode != authenticationTimeout {
			return response, err
		}
		_ = response.Body.Close()
		refused = token
	}
}

func (c *Catalog) openGlue(ctx context.Context) error {
	config, err := c.aws.Config(ctx)
	if err != nil {
		return err
	}
	if endpoint := c.config.Properties["glue.endpoint"]; endpoint != "" {
		config.BaseEndpoint = &endpoint
	}
	config.Region = cmp.Or(c.config.Properties["glue.region"], config.Region)
	c.backend = &remoteBackend{c, func() {}}
	c.library, err = glue.NewCatalog(glue.WithAwsConfig(config), glue.WithAwsProperties(c.config.Properties))
	return err
}

func (b *remoteBackend) close() error {
	b.done()
	return nil
}

func (b *remoteBackend) load(ctx context.Context, id table.Identifier, known *version) (*version, error) {
	ctx, cancel := b.catalog.remote(ctx)
	defer cancel()
	loaded, err := b.catalog.library.LoadTable(ctx, id)
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		return nil, ErrNoTable
	} else if err != nil {
		return nil, err
	}
	store := b.storeOf(id, loaded)
	if known != nil && known.location == loaded.MetadataLocation() && known.location != "" {
		return &version{known.meta, known.location, store}, nil
	}
	return &version{loaded.Metadata(), loaded.MetadataLocation(), store}, nil
}

// storeOf returns the way to a table's files, under any credentials that the
// catalog has vended. iceberg-go renews those when they are due; where the
// catalog has no endpoint for that, loading the table gives new ones.
func (b *remoteBackend) storeOf(id table.Identifier, loaded *table.Table) storage.Store {
	var mu sync.Mutex
	return b.catalog.route(func(ctx context.Context) (storage.Store, error) {
		mu.Lock()
		defer mu.Unlock()
		ctx, cancel := b.catalog.remote(ctx)
		defer cancel()
		files, err := loaded.FS(ctx)
		if err != nil {
			var again *table.Table
			if again, err = b.catalog.library.LoadTable(ctx, id); err == nil {
				loaded = again
				files, err = loaded.FS(ctx)
			}
		}
		if bridge, ok := files.(*ioBridge); ok {
			return bridge.store, nil
		}
		return nil, transient(cmp.Or(err, errors.New("the table's files are not in S3")))
	})
}

func (b *remoteBackend) create(ctx context.Context, id table.Identifier, schema *iceberg.Schema, spec iceberg.PartitionSpec, properties iceberg.Properties) error {
	ctx, cancel := b.catalog.remote(ctx)
	defer cancel()
	options := []catalog.CreateTableOpt{catalog.WithPartitionSpec(&spec), catalog.WithProperties(properties)}
	if b.catalog.library.CatalogType() == catalog.Glue {
		if !storage.IsS3(b.catalog.config.Warehouse) {
			return errors.New("a new table in Glue needs --warehouse s3://BUCKET/PREFIX")
		}
		location, err := b.catalog.tableLocation(id)
		if err != nil {
			return err
		}
		options = append(options, catalog.WithLocation(location))
	}
	_, err := b.catalog.library.CreateTable(ctx, id, schema, options...)
	return err
}

func (b *remoteBackend) propose(_ context.Context, id table.Identifier, base *version, p *proposal, _ *storage.Stage) (func(context.Context) (*version, error), error) {
	return func(ctx context.Context) (*version, error) {
		requirements, same := p.requirements, sameHistory{base.meta}
		if b.catalog.library.CatalogType() == catalog.Glue {
			requirements = append(requirements, same)
		} else if p.trims { // REST cannot assert that no ref is new, so look as late as possible
			latest, err := b.load(ctx, id, base)
			if err == nil {
				err = same.Validate(latest.meta)
			}
			if err != nil {
				return nil, err
			}
		}
		ctx, cancel := b.catalog.remote(ctx)
		defer cancel()
		meta, location, err := b.catalog.library.CommitTable(ctx, id, requirements, p.updates)
		return &version{meta, location, base.store}, err
	}, nil
}

// sameHistory requires that no ref or statistics file has come, gone or moved.
type sameHistory struct{ base table.Metadata }

func (sameHistory) GetType() string { return "assert-same-history" }

func (s sameHistory) Validate(meta table.Metadata) error {
	sameRef := func(a, b table.SnapshotRef) bool { return a.SnapshotID == b.SnapshotID }
	if meta == nil || !maps.EqualFunc(maps.Collect(s.base.Refs()), maps.Collect(meta.Refs()), sameRef) ||
		!maps.Equal(statisticsFiles(s.base), statisticsFiles(meta)) {
		return table.ErrCommitFailed
	}
	return nil
}
