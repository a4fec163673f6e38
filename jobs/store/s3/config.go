package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"pgexport/jobs/store"
)

// settings are what an s3:// location says. The rest comes from the SDK's
// variables and files.
type settings struct {
	name   string
	prefix string // empty, or ends in a slash
	// timeout is how long a connection may be silent. A slow one can take as
	// long as it needs.
	timeout time.Duration
	presign bool
	// pathStyle applies to a custom endpoint, which seldom has a DNS name for
	// each bucket.
	pathStyle bool
}

func parseLocation(location string) (settings, error) {
	if store.Redact(location) != location {
		return settings{}, errors.New("keys belong in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL")
	}
	u, err := url.Parse(location)
	if err != nil {
		return settings{}, errors.Unwrap(err)
	}
	if u.Port() != "" {
		return settings{}, errors.New("want s3://bucket/prefix; the server's address belongs in AWS_ENDPOINT_URL")
	}
	prefix := strings.Trim(u.Path, "/")
	if u.Host == "" || u.User != nil || u.Fragment != "" || prefix == "." || prefix != "" && !fs.ValidPath(prefix) {
		return settings{}, errors.New("want s3://bucket/prefix")
	}
	c := settings{name: u.Host, timeout: 30 * time.Second, presign: true, pathStyle: true}
	if prefix != "" {
		c.prefix = prefix + "/"
	}

	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return settings{}, err
	}
	for name := range options {
		if err := c.set(name, options.Get(name)); err != nil {
			return settings{}, err
		}
	}
	return c, nil
}

func (c *settings) set(name, value string) (err error) {
	switch name {
	case "timeout":
		if c.timeout, err = time.ParseDuration(value); err != nil || c.timeout <= 0 {
			return fmt.Errorf("timeout must be a duration, such as 30s, not %q", value)
		}
	case "presign":
		c.presign, err = strconv.ParseBool(value)
	case "path_style":
		c.pathStyle, err = strconv.ParseBool(value)
	default:
		return fmt.Errorf("unknown option %q; there are timeout, presign and path_style", name)
	}
	if err != nil {
		return fmt.Errorf("%s must be true or false, not %q", name, value)
	}
	return nil
}

func (c settings) newClient(ctx context.Context) (*s3.Client, error) {
	httpClient := awshttp.NewBuildableClient().WithTransportOptions(c.detectStalls)
	shared, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(httpClient), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, err
	}
	client := s3.NewFromConfig(shared, func(o *s3.Options) {
		// By default the SDK sends checksums in trailers, which some compatible
		// stores refuse and others save as part of the object.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1 // saves a round trip for each part
		if o.BaseEndpoint != nil {
			o.UsePathStyle = c.pathStyle
			if o.Region == "" {
				o.Region = "us-east-1"
			}
		}
	})
	if client.Options().Region == "" {
		return nil, errors.New("set AWS_REGION to the bucket's region, or AWS_ENDPOINT_URL for a store other than Amazon's")
	}
	return client, nil
}

// detectStalls fails a request when no byte moves either way. The SDK's own
// read timeout would also fail a long upload that is going well.
func (c settings) detectStalls(transport *http.Transport) {
	transport.ForceAttemptHTTP2 = false // one stream's bytes would hide another's silence
	dialer := net.Dialer{Timeout: c.timeout}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{Conn: conn, timeout: c.timeout}, nil
	}
}

type impatientConn struct {
	net.Conn
	timeout time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// Write also extends the Read that is already waiting for the response.
func (c impatientConn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
