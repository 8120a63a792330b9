package storage

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/nilas-io/nilas/internal/parallel"
)

// AWS holds one process's AWS configuration and connections, which it loads on
// first use. The zero value is ready.
type AWS struct {
	mu      sync.Mutex
	config  *aws.Config
	clients map[endpoint]*s3.Client
}

type endpoint struct{ url, region, pathStyle, virtualHost string }

// Config returns the SDK's standard configuration and credential chain.
func (a *AWS) Config(ctx context.Context) (aws.Config, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.config == nil {
		client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConnsPerHost = 2 * parallel.Requests
			t.WriteBufferSize, t.ReadBufferSize = 64<<10, 64<<10
		})
		loaded, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client), config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}))
		if err != nil {
			return aws.Config{}, fmt.Errorf("loading the AWS configuration: %w", err)
		}
		a.config, a.clients = &loaded, map[endpoint]*s3.Client{}
	}
	return *a.config, nil
}

// S3 returns the store that Iceberg's s3.* properties describe. What they leave
// out comes from the standard configuration.
func (a *AWS) S3(ctx context.Context, properties map[string]string) (S3, error) {
	base, err := a.Config(ctx)
	if err != nil {
		return S3{}, err
	}
	e := endpoint{
		properties[iceio.S3EndpointURL], cmp.Or(properties[iceio.S3Region], properties[iceio.S3ClientRegion]),
		properties["s3.path-style-access"], properties[iceio.S3ForceVirtualAddressing],
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.clients[e] == nil {
		a.clients[e] = s3.NewFromConfig(base, e.apply)
	}
	store := S3{client: a.clients[e], signer: func(*s3.Options) {}}
	if id := properties[iceio.S3AccessKeyID]; id != "" {
		given := credentials.NewStaticCredentialsProvider(id, properties[iceio.S3SecretAccessKey], properties[iceio.S3SessionToken])
		store.signer = func(o *s3.Options) { o.Credentials = given }
	}
	return store, nil
}

func (e endpoint) apply(o *s3.Options) {
	if e.url != "" {
		o.BaseEndpoint = &e.url
	}
	o.Region = cmp.Or(e.region, o.Region)
	o.UsePathStyle = o.BaseEndpoint != nil && e.virtualHost != "true"
	if pathStyle, err := strconv.ParseBool(e.pathStyle); err == nil {
		o.UsePathStyle = pathStyle
	}
	o.Retryer = aws.NopRetryer{}
	// Many S3-compatible stores refuse the SDK's trailing checksums. Pages and
	// vectors carry their own.
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
}
