package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/catalogcases"
	"github.com/nilas-io/nilas/internal/testkit/fakes3"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

func TestTheDefaultCatalog(t *testing.T) {
	t.Parallel()
	catalogcases.Run(t, snapshot.Config{Warehouse: t.TempDir()})
}

// A guardedCatalog is a REST catalog of one table, and an S3 server that takes
// only the credentials that the catalog vends. Each expires when asked to.
type guardedCatalog struct {
	sync.Mutex
	meta    table.Metadata
	version int
	s3      string

	// The token and the storage key that are valid end in these numbers.
	token, key atomic.Int32
	keyLife    atomic.Int64
}

func startGuardedCatalog(t *testing.T) (*guardedCatalog, snapshot.Config) {
	c, store := new(guardedCatalog), fakes3.New()
	c.keyLife.Store(int64(time.Hour))
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), fmt.Sprintf("Credential=vended-%d/", c.key.Load())) {
			http.Error(w, "<Error><Code>ExpiredToken</Code></Error>", http.StatusBadRequest)
			return
		}
		store.ServeHTTP(w, r)
	}))
	server := httptest.NewServer(c)
	t.Cleanup(func() { server.Close(); s3.Close() })
	c.s3 = s3.URL
	return c, snapshot.Config{Catalog: server.URL}
}

func (c *guardedCatalog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.Lock()
	defer c.Unlock()
	type object = map[string]any
	reply := func(status int, body object) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	}
	refuse := func(status int, why any) {
		reply(status, object{"error": object{"message": fmt.Sprint(why), "code": status}})
	}
	token := fmt.Sprint("token-", c.token.Load())
	vended := []object{{"prefix": "s3://lake", "config": object{
		"s3.access-key-id": fmt.Sprint("vended-", c.key.Load()), "s3.secret-access-key": "vended-secret", "s3.session-token": "vended-session",
		"s3.session-token-expires-at-ms": fmt.Sprint(time.Now().Add(time.Duration(c.keyLife.Load())).UnixMilli()),
	}}}
	var request struct {
		Schema       *iceberg.Schema
		Properties   iceberg.Properties
		Requirements table.Requirements
		Updates      table.Updates
	}
	_, password, _ := r.BasicAuth()
	switch route := r.Method + " " + path.Base(r.URL.Path); {
	case route == "POST tokens" && password == "client-secret":
		reply(http.StatusOK, object{"access_token": token, "token_type": "bearer", "expires_in": 3600})
		return
	case r.Header.Get("Authorization") != "Bearer "+token:
		refuse(http.StatusUnauthorized, "who are you?")
		return
	case route == "GET config" || route == "POST namespaces" || route == "GET credentials":
		reply(http.StatusOK, object{"storage-credentials": vended, "endpoints": nil})
		return
	case r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&request) != nil:
		refuse(http.StatusBadRequest, "unreadable")
		return
	case route == "POST tables":
		c.meta = Must(table.NewMetadata(request.Schema, nil, table.UnsortedSortOrder, "s3://lake/rows", request.Properties))
	case c.meta == nil:
		refuse(http.StatusNotFound, "no such table")
		return
	case r.Method == http.MethodPost:
		for _, requirement := range request.Requirements {
			if err := requirement.Validate(c.meta); err != nil {
				refuse(http.StatusConflict, err)
				return
			}
		}
		c.meta, c.version = Must(table.UpdateTableMetadata(c.meta, request.Updates, "")), c.version+1
	}
	reply(http.StatusOK, object{
		"metadata": c.meta, "metadata-location": fmt.Sprintf("s3://lake/rows/metadata/v%d.metadata.json", c.version),
		"config": object{"s3.endpoint": c.s3}, "storage-credentials": vended,
	})
}

func TestTokensAndVendedCredentialsAreRefreshed(t *testing.T) {
	for _, way := range []string{"client credentials", "a token in a file"} {
		t.Run(way, func(t *testing.T) {
			catalog, config := startGuardedCatalog(t)
			l, file := NewLake(t, "v", "id"), filepath.Join(t.TempDir(), "token")
			l.Config = config
			expire := func() {
				Check(t, os.WriteFile(file, fmt.Appendf(nil, "token-%d\n", catalog.token.Add(1)), 0o600))
				catalog.key.Add(1)
			}
			if expire(); way == "client credentials" {
				t.Setenv("NILAS_CATALOG_CREDENTIAL", "nilas:client-secret")
			} else {
				t.Setenv("NILAS_CATALOG_TOKEN_FILE", file)
			}
			catalog.keyLife.Store(int64(200 * time.Millisecond))
			w := l.Writer()
			for version := range int64(3) {
				commit(t, w, pairs(version, 5, version)...)
				time.Sleep(200 * time.Millisecond)
				expire()
			}
			l.Expect(rowsOf(pairs(0, 1, 0), pairs(1, 2, 1), pairs(2, 5, 2)))
			if stored := Must(json.Marshal(catalog.meta)); regexp.MustCompile(`secret|token-|vended`).Match(stored) {
				t.Errorf("a secret is in the metadata: %s", stored)
			}
		})
	}
}

func TestARefusedSecretIsNotShown(t *testing.T) {
	_, config := startGuardedCatalog(t)
	t.Setenv("NILAS_CATALOG_CREDENTIAL", "nilas:hunter2")
	for _, address := range []string{config.Catalog, "postgres://nilas:hunter2@127.0.0.1:1/lake", "postgres://nilas:hunter2@127.0.0.1:port/", "http://nilas:hunter2@127.0.0.1:1"} {
		if _, err := snapshot.OpenCatalog(t.Context(), snapshot.Config{Catalog: address}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	}
}

// A commit's requests go out in a few waves, however many files it has.
func TestACommitMakesFewRoundTrips(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := NewLake(t, "v", "id")
		l.Pipeline.PartitionBy = "bucket(20,id)"
		w := l.With(Slow(time.Second)).Writer()
		var trips []int
		for version := range int64(20) {
			began := time.Now()
			Check(t, writer.Delete(w, pair{version, version}))
			commit(t, w, pairs(version+1, version+200, version)...)
			// Data, then all else; and now and then old tombstones, to merge them.
			trips = append(trips, int(time.Since(began)/time.Second))
		}
		if slices.Sort(trips); trips[len(trips)*3/4] != 2 || trips[len(trips)-1] > 5 {
			t.Fatal("the commits' round trips were", trips)
		}
	})
}
