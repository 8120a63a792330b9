// Package fakes3 is an S3 server in memory, for tests and benchmarks.
package fakes3

import (
	"net/http"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// Environment gives the AWS SDK credentials, and keeps it from looking for others.
var Environment = map[string]string{
	"AWS_ACCESS_KEY_ID": "test-access-key", "AWS_SECRET_ACCESS_KEY": "test-secret-key", "AWS_REGION": "us-east-1",
	"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": "/dev/null", "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
}

// New returns an empty server, which makes buckets as they are named.
func New() http.Handler {
	return gofakes3.New(s3mem.New(), gofakes3.WithAutoBucket(true), gofakes3.WithIntegrityCheck(false)).Server()
}
