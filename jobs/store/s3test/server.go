// Package s3test gives tests a real S3 server, SeaweedFS, behind a proxy that
// can fail on request. Everything listens on loopback, and the SDK is kept
// from the machine's own AWS settings.
//
// It is not a public interface.
package s3test

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"pgexport/sql/localpg/tether"
)

const (
	// BucketName names the one bucket of a Server.
	BucketName = "exports"

	region    = "us-east-1"
	accessKey = "test"
)

// A Server is a private SeaweedFS or MinIO. It ends with this process at the latest.
type Server struct {
	Endpoint string

	secretKey string
	client    *s3.Client
	dir       *tether.Dir
}

// Start runs SeaweedFS, and waits until its bucket takes objects.
func Start(ctx context.Context) (*Server, error) {
	weed, err := exec.LookPath("weed")
	if err != nil {
		return nil, fmt.Errorf("this needs SeaweedFS, which conda-forge has as seaweedfs: %w", err)
	}
	s := &Server{secretKey: rand.Text()}
	args := []string{
		"-logtostderr", "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-master.peers=none", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0", "-s3.port.iceberg=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	var sockets []string // no flag moves these
	for _, service := range []string{"master", "volume", "filer", "s3"} {
		port, err := tether.FreePort()
		grpcPort, grpcErr := tether.FreePort()
		if err := cmp.Or(err, grpcErr); err != nil {
			return nil, err
		}
		args = append(args, fmt.Sprintf("-%s.port=%d", service, port), fmt.Sprintf("-%s.port.grpc=%d", service, grpcPort))
		sockets = append(sockets, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", service, grpcPort))
		if service == "s3" {
			s.Endpoint = "http://" + tether.Address(port)
		}
	}
	s.connect()
	if s.dir, err = tether.New("seaweedfs", nil, syscall.SIGKILL, sockets...); err != nil {
		return nil, err
	}
	env := []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + s.secretKey, "HOME=" + s.dir.Path}
	if err := s.dir.Start(ctx, func() bool { return s.takesObjects(ctx) }, env, weed, args...); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) connect() {
	s.client = s3.New(s3.Options{
		BaseEndpoint: &s.Endpoint,
		Region:       region,
		UsePathStyle: true,
		Credentials:  credentials.NewStaticCredentialsProvider(accessKey, s.secretKey, ""),
		Retryer:      aws.NopRetryer{},
	})
}

// takesObjects writes twice, because SeaweedFS 4.18 takes one object and then
// holds up all others until it is 15 seconds old.
func (s *Server) takesObjects(ctx context.Context) bool {
	time.Sleep(100 * time.Millisecond)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// This fails once the bucket exists; the PUT tells whether it does.
	_, _ = s.client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(BucketName)})
	for _, key := range []string{"first", "second"} {
		_, err := s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(BucketName), Key: &key, Body: strings.NewReader(key)})
		if err != nil {
			return false
		}
	}
	return true
}

// Close stops the server and removes its files.
func (s *Server) Close() error { return s.dir.Close() }

// PID returns the server's process id.
func (s *Server) PID() int { return s.dir.PID() }

// Env returns the variables that point the AWS SDK at the server, and at
// nothing else.
func (s *Server) Env() []string { return s.envVia(s.Endpoint) }

func (s *Server) envVia(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint,
		"AWS_ENDPOINT_URL_S3=" + endpoint,
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + s.secretKey,
		"AWS_SESSION_TOKEN=",
		"AWS_PROFILE=",
		"AWS_DEFAULT_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}
