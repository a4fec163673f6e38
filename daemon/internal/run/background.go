package run

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"pgexport/daemon"
)

// Background is a daemon within another command's process.
type Background struct {
	cancel  context.CancelFunc
	Stopped chan struct{}
	err     error
}

// StartBackground runs until Stop, so that the command can still cancel its job
// after Ctrl-C. It logs nothing: the job's row says what went wrong.
func StartBackground(config daemon.Config) *Background {
	config.Logger, config.Lease = slog.New(slog.DiscardHandler), 30*time.Second
	config.ProgressEvery = 150 * time.Millisecond

	ctx, cancel := context.WithCancel(context.Background())
	b := &Background{cancel: cancel, Stopped: make(chan struct{})}
	go func() {
		defer close(b.Stopped)
		b.err = daemon.Run(ctx, config)
	}()
	return b
}

// Failure is nil for as long as the daemon runs.
func (b *Background) Failure(context.Context) error {
	select {
	case <-b.Stopped:
		return errors.Join(errors.New("the daemon stopped"), b.err)
	default:
		return nil
	}
}

func (b *Background) Stop() {
	b.cancel()
	<-b.Stopped
}
