package snapshot

import (
	"context"
	"io"
	"maps"
	"net/url"
	"sync"
	"testing/fstest"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/nilas-io/nilas/internal/storage"
)

// An ioBridge is nilas's S3 store as iceberg-go sees it. Through it Glue reads
// and writes metadata files on the shared client, and a REST catalog's vended
// credentials reach nilas.
type ioBridge struct {
	ctx   context.Context
	store storage.Store
}

type catalogKey struct{}

// remote returns the context for one call of iceberg-go's REST or Glue catalog.
func (c *Catalog) remote(ctx context.Context) (context.Context, context.CancelFunc) {
	registerBridge()
	return context.WithTimeout(context.WithValue(ctx, catalogKey{}, c), catalogTimeout)
}

// iceberg-go keeps one factory for a scheme in the whole process, so the bridge
// also serves a program's own calls of it.
var registerBridge = sync.OnceFunc(func() {
	outside := new(Catalog)
	for _, scheme := range []string{"s3", "s3a", "s3n"} {
		iceio.Unregister(scheme)
		iceio.Register(scheme, func(ctx context.Context, _ *url.URL, given map[string]string) (iceio.IO, error) {
			c, ok := ctx.Value(catalogKey{}).(*Catalog)
			if !ok {
				c = outside
			}
			properties := map[string]string{}
			maps.Copy(properties, c.config.Properties)
			maps.Copy(properties, given)
			store, err := c.aws.S3(ctx, properties)
			return &ioBridge{ctx, store}, err
		})
	}
})

func (b *ioBridge) ReadFile(name string) ([]byte, error) { return b.store.Get(b.ctx, name) }
func (b *ioBridge) Remove(name string) error             { return b.store.Remove(b.ctx, name) }

func (b *ioBridge) WriteFile(name string, p []byte) error {
	return storage.Put(b.ctx, b.store, name, p)
}

func (b *ioBridge) Open(name string) (iceio.File, error) {
	data, err := b.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return iceio.FS(fstest.MapFS{"file": {Data: data}}).Open("file")
}

func (b *ioBridge) Create(name string) (iceio.FileWriter, error) {
	w, err := b.store.Create(b.ctx, name)
	return bridgeWriter{w}, err
}

type bridgeWriter struct{ storage.Writer }

func (w bridgeWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.Writer, r) }
