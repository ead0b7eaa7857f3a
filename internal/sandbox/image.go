package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
)

// imageName is loose. It keeps a name from being taken for more of a URL.
var imageName = regexp.MustCompile(`^\w[\w.:@-]*(/\w[\w.:@-]*)*$`)

// Find returns the id of an image that the engine has: a digest of its content.
func (e *Engine) Find(ctx context.Context, name string) (string, error) {
	if _, err := e.Connect(ctx); err != nil {
		return "", err
	}
	if !imageName.MatchString(name) {
		return "", fmt.Errorf("%w can have the name %.200q", ErrNoImage, name)
	}
	found, err := e.docker.ImageInspect(ctx, name)
	if errdefs.IsNotFound(err) || errdefs.IsInvalidArgument(err) {
		return "", fmt.Errorf("%w %s is on the engine", ErrNoImage, name)
	} else if err != nil {
		return "", failed("look up "+name, err)
	}
	return found.ID, nil
}

// Pull is Find, after pulling the image if it is missing. It calls progress with
// the bytes fetched, and those of the layers seen so far.
func (e *Engine) Pull(ctx context.Context, name string, progress func(done, total int64)) (string, error) {
	id, err := e.Find(ctx, name)
	if !errors.Is(err, ErrNoImage) || !imageName.MatchString(name) {
		return id, err
	}
	if e.offline {
		return "", fmt.Errorf("%w, and BATCHD_OFFLINE is set; pull, load or build it", err)
	}
	progress(0, 0)
	events, pullErr := e.docker.ImagePull(ctx, name, image.PullOptions{})
	if pullErr == nil {
		pullErr = follow(events, progress)
	}
	switch {
	case pullErr == nil:
		return e.Find(ctx, name)
	case ctx.Err() != nil || client.IsErrConnectionFailed(pullErr):
		return "", cmp.Or(context.Cause(ctx), noEngine(pullErr))
	}
	return "", fmt.Errorf("%w, and it cannot be pulled; check its name, or `docker pull` it if it needs a login (%w)", err, pullErr)
}

// Import makes an image from a tar archive of its file system.
func (e *Engine) Import(ctx context.Context, name string, archive io.Reader) error {
	if _, err := e.Connect(ctx); err != nil {
		return err
	}
	events, err := e.docker.ImageImport(ctx, image.ImportSource{Source: archive, SourceName: "-"}, name, image.ImportOptions{})
	if err == nil {
		err = follow(events, func(_, _ int64) {})
	}
	if err != nil {
		return failed("import "+name, err)
	}
	return nil
}

// follow reads the engine's account of a transfer, which is where it fails too.
func follow(events io.ReadCloser, progress func(done, total int64)) error {
	defer events.Close()
	type amount struct{ Current, Total int64 }
	layers, all := map[string]amount{}, amount{}
	for decoder := json.NewDecoder(events); ; {
		var event struct {
			ID, Status     string
			ProgressDetail amount
			ErrorDetail    struct{ Message string }
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		before, now := layers[event.ID], event.ProgressDetail
		switch {
		case event.ErrorDetail.Message != "":
			return errors.New(event.ErrorDetail.Message)
		case event.Status == "Download complete":
			now = amount{before.Total, before.Total}
		case event.Status != "Downloading":
			continue
		}
		layers[event.ID], all = now, amount{all.Current + now.Current - before.Current, all.Total + now.Total - before.Total}
		progress(all.Current, all.Total)
	}
}
