package s3test

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// A site is the server and the proxy that all of a package's tests share.
type site struct {
	*Server
	proxy *proxy
	env   []string
}

var sharedSite = sync.OnceValues(func() (*site, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	server, err := Start(ctx)
	if err != nil {
		return nil, err
	}
	proxy := &proxy{server: forwardTo(server)}
	env := server.envVia(httptest.NewServer(proxy).URL)
	// They are the same for every test, so parallel tests may rely on them.
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return nil, err
		}
	}
	return &site{Server: server, proxy: proxy, env: env}, nil
})

var lastPrefix atomic.Int64

// A Prefix is one test's part of the bucket. Its methods look at the server
// directly, past the proxy and its faults.
type Prefix struct {
	// Location is s3://bucket/prefix, for stores.Open or --storage.
	Location string
	// Env leads a child process through the proxy. This process has it too.
	Env []string

	site   *site
	server *Server
	path   string // ends in a slash
}

// New returns an empty prefix, and starts the server on first use. The test
// fails if SeaweedFS is not installed.
func New(t testing.TB) *Prefix {
	t.Helper()
	site, err := sharedSite()
	must(t, err)
	path := fmt.Sprintf("tests/%04d", lastPrefix.Add(1))
	p := &Prefix{Location: "s3://" + BucketName + "/" + path, Env: slices.Clone(site.env), site: site, server: site.Server, path: path + "/"}
	t.Cleanup(p.Heal)
	return p
}

// Objects lists the keys under the prefix in order, without the store's marker and signs of life.
func (p *Prefix) Objects(t testing.TB) (keys []string) {
	t.Helper()
	pages := s3.NewListObjectsV2Paginator(p.server.client, &s3.ListObjectsV2Input{Bucket: aws.String(BucketName), Prefix: &p.path})
	for pages.HasMorePages() {
		page, err := pages.NextPage(t.Context())
		must(t, err)
		for _, object := range page.Contents {
			if key := strings.TrimPrefix(*object.Key, p.path); key != ".pgexport-store" && !strings.HasPrefix(key, ".pgexport-alive-") {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// Uploads lists the keys of the open multipart uploads under the prefix.
func (p *Prefix) Uploads(t testing.TB) (keys []string) {
	t.Helper()
	page, err := p.server.client.ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: aws.String(BucketName), Prefix: &p.path})
	must(t, err)
	for _, upload := range page.Uploads {
		keys = append(keys, strings.TrimPrefix(*upload.Key, p.path))
	}
	slices.Sort(keys)
	return keys
}

// Read returns an object, named by its key or its whole s3:// location.
func (p *Prefix) Read(t testing.TB, key string) []byte {
	t.Helper()
	object, err := p.server.client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: aws.String(BucketName), Key: p.object(key)})
	must(t, err)
	defer object.Body.Close()
	content, err := io.ReadAll(object.Body)
	must(t, err)
	return content
}

// Delete removes an object behind the store's back, as a lifecycle rule would.
func (p *Prefix) Delete(t testing.TB, key string) {
	t.Helper()
	_, err := p.server.client.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: aws.String(BucketName), Key: p.object(key)})
	must(t, err)
}

func (p *Prefix) object(key string) *string {
	return aws.String(p.path + strings.TrimPrefix(key, p.Location+"/"))
}

// DirectEndpoint is the same server by another name, without the proxy.
func (p *Prefix) DirectEndpoint() string { return p.server.Endpoint }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
