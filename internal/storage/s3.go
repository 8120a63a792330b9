package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/parallel"
)

const (
	partSize        = 8 << 20 // a segment's file is usually less, and so one request
	partsInFlight   = 8
	requestAttempts = 6
	// No request moves much more than a part, so one this slow has stalled.
	requestTimeout = 2 * time.Minute
)

// S3 is the Store of one S3 endpoint under one set of credentials.
type S3 struct {
	client *s3.Client
	signer func(*s3.Options)
}

// request makes one request, again after each failure that may pass. The SDK's
// own retries are off, since they do not cover a body that breaks midway.
func request(ctx context.Context, location string, call func(ctx context.Context, bucket, key *string) error) error {
	_, path, _ := strings.Cut(location, "://")
	bucket, key, _ := strings.Cut(path, "/")
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		err := call(limited, &bucket, &key)
		cancel()
		var api smithy.APIError
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.As(err, &api) && api.ErrorCode() == "NoSuchKey":
			return fmt.Errorf("%s: %w", location, fs.ErrNotExist)
		case api != nil && api.ErrorCode() == "AccessDenied":
			return &fs.PathError{Op: "access", Path: location, Err: fmt.Errorf("%w: %w", fs.ErrPermission, err)}
		case !MayPass(err):
			return fmt.Errorf("%s: %w", location, err)
		case attempt == requestAttempts:
			return Unavailable(fmt.Errorf("%s: %w", location, err))
		}
		if err := parallel.Sleep(ctx, parallel.Backoff(attempt, 100*time.Millisecond, 5*time.Second)); err != nil {
			return err
		}
	}
}

// MayPass reports whether a failed network request is worth making again.
func MayPass(err error) bool {
	var api smithy.APIError
	var status interface{ HTTPStatusCode() int }
	return errors.Is(err, ErrUnavailable) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded) ||
		errors.As(err, &api) && api.ErrorCode() == "ExpiredToken" ||
		errors.As(err, &status) && status.HTTPStatusCode() == http.StatusTooManyRequests ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err) == aws.TrueTernary
}

// Get implements Store.
func (s S3) Get(ctx context.Context, location string) ([]byte, error) {
	var data bytes.Buffer
	err := request(ctx, location, func(ctx context.Context, bucket, key *string) error {
		out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: bucket, Key: key}, s.signer)
		if err != nil {
			return err
		}
		data.Reset()
		_, err = data.ReadFrom(out.Body)
		return errors.Join(err, out.Body.Close())
	})
	return data.Bytes(), err
}

// Open implements Store.
func (s S3) Open(_ context.Context, location string) (Reader, error) {
	return s3Reader{s, location}, nil
}

type s3Reader struct {
	S3
	location string
}

func (r s3Reader) ReadAt(ctx context.Context, p []byte, offset int64) error {
	return parallel.Do(ctx, partsInFlight, (len(p)+partSize-1)/partSize, func(ctx context.Context, i int) error {
		part, from := p[i*partSize:min((i+1)*partSize, len(p))], offset+int64(i*partSize)
		span := fmt.Sprintf("bytes=%d-%d", from, from+int64(len(part))-1)
		return request(ctx, r.location, func(ctx context.Context, bucket, key *string) error {
			out, err := r.client.GetObject(ctx, &s3.GetObjectInput{Bucket: bucket, Key: key, Range: &span}, r.signer)
			if err != nil {
				return err
			}
			if out.ContentLength != nil && *out.ContentLength != int64(len(part)) {
				err = fmt.Errorf("the file ends before byte %d", from+int64(len(part)))
			} else {
				_, err = io.ReadFull(out.Body, part)
			}
			return errors.Join(err, out.Body.Close())
		})
	})
}

func (s3Reader) Close() {}

// Remove implements Store.
func (s S3) Remove(ctx context.Context, location string) error {
	return unlessGone(request(ctx, location, func(ctx context.Context, bucket, key *string) error {
		_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key}, s.signer)
		return err
	}))
}

// List implements Store.
func (s S3) List(ctx context.Context, folder string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var token *string
		for more := true; more; {
			var page *s3.ListObjectsV2Output
			var prefix string
			if err := request(ctx, folder+"/", func(ctx context.Context, bucket, key *string) (err error) {
				prefix = *key
				page, err = s.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: key, ContinuationToken: token}, s.signer)
				return err
			}); err != nil {
				yield(Entry{}, err)
				return
			}
			for _, o := range page.Contents {
				if !yield(Entry{folder + "/" + strings.TrimPrefix(*o.Key, prefix), aws.ToInt64(o.Size), aws.ToTime(o.LastModified)}, nil) {
					return
				}
			}
			token, more = page.NextContinuationToken, aws.ToBool(page.IsTruncated)
		}
	}
}

// Create implements Store. A file of more than one part is uploaded as it is
// written, several parts at a time.
func (s S3) Create(ctx context.Context, location string) (Writer, error) {
	w := &s3Writer{S3: s, ctx: ctx, location: location, buffer: partBuffers.Get()}
	w.buffer.Reset()
	w.uploads.SetLimit(partsInFlight)
	return w, nil
}

var partBuffers parallel.Pool[bytes.Buffer]

type s3Writer struct {
	S3
	ctx      context.Context
	location string
	buffer   *bytes.Buffer
	uploadID *string
	parts    []*s3types.CompletedPart
	uploads  errgroup.Group
	err      error
	closed   bool
}

func (w *s3Writer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && w.err == nil; {
		if w.buffer.Len() == partSize {
			w.err = w.startPart()
		}
		n, _ := w.buffer.Write(rest[:min(len(rest), partSize-w.buffer.Len())])
		rest = rest[n:]
	}
	return len(p), w.err
}

func (w *s3Writer) startPart() error {
	if w.uploadID == nil {
		if err := request(w.ctx, w.location, func(ctx context.Context, bucket, key *string) error {
			out, err := w.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key}, w.signer)
			if err == nil {
				w.uploadID = out.UploadId
			}
			return err
		}); err != nil {
			return err
		}
	}
	body, part := w.buffer, &s3types.CompletedPart{PartNumber: aws.Int32(int32(len(w.parts) + 1))}
	w.buffer, w.parts = partBuffers.Get(), append(w.parts, part)
	w.buffer.Reset()
	w.uploads.Go(func() error {
		return send(w.ctx, w.location, body, func(ctx context.Context, bucket, key *string, body io.Reader) error {
			out, err := w.client.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: bucket, Key: key, UploadId: w.uploadID, PartNumber: part.PartNumber, Body: body,
			}, w.signer)
			if err == nil {
				part.ETag = out.ETag
			}
			return err
		})
	})
	return nil
}

// send uploads a buffer, and recycles it unless a failed request may still be
// reading it.
func send(ctx context.Context, location string, body *bytes.Buffer, call func(ctx context.Context, bucket, key *string, body io.Reader) error) error {
	attempts := 0
	err := request(ctx, location, func(ctx context.Context, bucket, key *string) error {
		attempts++
		return call(ctx, bucket, key, bytes.NewReader(body.Bytes()))
	})
	if err == nil && attempts == 1 {
		partBuffers.Put(body)
	}
	return err
}

func (w *s3Writer) Close() error {
	if w.closed {
		return w.err
	}
	w.closed = true
	switch {
	case w.uploadID != nil:
		w.err = w.complete()
	case w.err == nil:
		w.err = send(w.ctx, w.location, w.buffer, func(ctx context.Context, bucket, key *string, body io.Reader) error {
			_, err := w.client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: key, Body: body}, w.signer)
			return err
		})
	}
	return w.err
}

func (w *s3Writer) complete() error {
	if w.err == nil {
		w.err = w.startPart()
	}
	err := errors.Join(w.err, w.uploads.Wait())
	if err == nil {
		parts := make([]s3types.CompletedPart, len(w.parts))
		for i, part := range w.parts {
			parts[i] = *part
		}
		attempts := 0
		err = request(w.ctx, w.location, func(ctx context.Context, bucket, key *string) error {
			if attempts++; attempts > 1 { // the last attempt may have worked and lost its reply
				if _, err := w.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: bucket, Key: key}, w.signer); err == nil {
					return nil
				}
			}
			_, err := w.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
				Bucket: bucket, Key: key, UploadId: w.uploadID, MultipartUpload: &s3types.CompletedMultipartUpload{Parts: parts},
			}, w.signer)
			return err
		})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), 2*time.Second)
		defer cancel()
		_ = request(ctx, w.location, func(ctx context.Context, bucket, key *string) error { // a lifecycle rule takes what this misses
			_, err := w.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: bucket, Key: key, UploadId: w.uploadID}, w.signer)
			return err
		})
	}
	return err
}

func (w *s3Writer) Abort() {
	if !w.closed {
		w.err = errAborted
		_ = w.Close()
	}
}
