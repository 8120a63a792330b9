package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/nilas-io/nilas/internal/testkit/fakes3"
)

// serve returns a store whose requests go through a function first.
func serve(t *testing.T, before func(w http.ResponseWriter, r *http.Request, next http.Handler)) Store {
	for name, value := range fakes3.Environment {
		t.Setenv(name, value)
	}
	fake := fakes3.New()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { before(w, r, fake) }))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	store, err := new(AWS).S3(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// Of each three requests, one is refused, and one is carried out and loses half its reply.
func TestStoresBehaveAlikeThroughFaults(t *testing.T) {
	var requests atomic.Int32
	flaky := serve(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch n := requests.Add(1); {
		case n > 24 || n%3 == 0:
			next.ServeHTTP(w, r)
		case n%3 == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			reply := httptest.NewRecorder()
			next.ServeHTTP(reply, r)
			if r.Method == http.MethodGet {
				maps.Copy(w.Header(), reply.Header())
				_, _ = w.Write(reply.Body.Bytes()[:reply.Body.Len()/2])
			}
			panic(http.ErrAbortHandler)
		}
	})
	large := make([]byte, 2*partSize+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for folder, store := range map[string]Store{"s3a://lake/a b": flaky, "file://" + t.TempDir(): Local{}} {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(folder, err)
			}
		}
		check(Put(t.Context(), store, folder+"/x/large", large))
		check(Put(t.Context(), store, folder+"/small", large[:10]))
		in, err := store.Open(t.Context(), folder+"/x/large")
		check(err)
		got := make([]byte, len(large)-5)
		if check(in.ReadAt(t.Context(), got, 5)); !bytes.Equal(got, large[5:]) || in.ReadAt(t.Context(), got[:10], int64(len(large))-5) == nil {
			t.Error(folder, "reads the wrong bytes, or past the end")
		}
		in.Close()
		check(errors.Join(store.Remove(t.Context(), folder+"/small"), store.Remove(t.Context(), folder+"/small")))
		if _, err := store.Get(t.Context(), folder+"/small"); !errors.Is(err, fs.ErrNotExist) {
			t.Error(folder, err)
		}
		w, err := store.Create(t.Context(), folder+"/aborted")
		check(err)
		_, _ = w.Write(large)
		if w.Abort(); w.Close() == nil {
			t.Error(folder, "closes an aborted file")
		}
		var listed []Entry
		for entry, err := range store.List(t.Context(), folder) {
			check(err)
			listed = append(listed, entry)
		}
		if len(listed) != 1 || listed[0].Location != folder+"/x/large" || listed[0].Size != int64(len(large)) {
			t.Error(folder, listed)
		}
	}
}

func TestAFailedCloseStaysFailed(t *testing.T) {
	var requests atomic.Int32
	store := serve(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	w, _ := store.Create(t.Context(), "s3://lake/file")
	_, _ = w.Write([]byte("rows"))
	if first, second := w.Close(), w.Close(); first == nil || second == nil || requests.Load() != 1 {
		t.Fatal(first, second)
	}
}
