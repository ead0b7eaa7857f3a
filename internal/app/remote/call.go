package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"batchd/internal/app/kinds"
	"batchd/internal/models/llm"
)

const (
	attempts       = 8
	longestPause   = 5 * time.Minute
	requestTimeout = 10 * time.Minute
	maxReplyBytes  = 64 << 20
)

// firstPause doubles after each failed attempt. Tests shorten it.
var firstPause = 250 * time.Millisecond

// endpoint is a URL with its key, and its share of requests in flight.
type endpoint struct {
	url, key string
	slots    chan struct{}
	client   *http.Client
	// reached is set by the first answer. Until then, no answer means a wrong URL.
	reached atomic.Bool
	// chat is the same URL and key as a chat endpoint.
	chat *llm.Endpoint
}

func newEndpoint(url, key string, requests int) *endpoint {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = requests
	return &endpoint{url: url, key: strings.TrimSpace(key), slots: make(chan struct{}, requests), client: &http.Client{
		Transport: transport, Timeout: requestTimeout,
		// A redirect would take the key and the texts to a URL that nobody chose.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, chat: llm.NewEndpoint(url, key, requests)}
}

// refusal is an answer other than 200.
type refusal struct {
	status int
	says   string
	pause  time.Duration
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the endpoint answered HTTP %d: %s", r.status, r.says)
}

// blamesInput reports whether other inputs, or fewer, might be accepted.
func blamesInput(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, r.status)
}

// exchange posts request, or with none gets the URL, and decodes the reply. It
// keeps its slot between attempts, so that a busy server is sent less.
func (e *endpoint) exchange(ctx context.Context, url string, request, reply any) (err error) {
	method, body := http.MethodGet, []byte(nil)
	if request != nil {
		method = http.MethodPost
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	select {
	case e.slots <- struct{}{}:
		defer func() { <-e.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for n := 1; ; n++ {
		data, err := e.attempt(ctx, method, url, body)
		if err == nil {
			if err := json.Unmarshal(data, reply); err != nil {
				return fmt.Errorf("the reply is not of the API that the path suggests: %s", e.excerpt([]byte(err.Error())))
			}
			return nil
		}
		pause := firstPause << (n - 1)
		if r, ok := errors.AsType[*refusal](err); ok {
			if r.status < 500 && r.status != http.StatusTooManyRequests && r.status != http.StatusRequestTimeout {
				return err
			}
			pause = max(pause, r.pause)
		}
		if n == attempts || pause > longestPause || !e.reached.Load() {
			return fmt.Errorf("gave up at attempt %d: %w", n, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (e *endpoint) attempt(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, kinds.Invalid("%w", err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "batchd")
	if e.key != "" {
		req.Header.Set("Authorization", "Bearer "+e.key)
	}
	resp, err := e.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	e.reached.Store(true)
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	switch status := resp.StatusCode; {
	case status == http.StatusOK:
		return data, err
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		// Such replies often quote a part of the key.
		return nil, &refusal{status: status, says: "check the key, in " + KeyVariable + " or the daemon's --endpoint"}
	case status/100 == 3:
		return nil, &refusal{status: status, says: "redirects are not followed; give the final URL"}
	}
	return nil, &refusal{resp.StatusCode, e.excerpt(data), retryAfter(resp.Header.Get("Retry-After"))}
}

// excerpt makes a server's words fit for a log or an output row.
func (e *endpoint) excerpt(data []byte) string {
	text := string(data)
	if e.key != "" {
		text = strings.ReplaceAll(text, e.key, "[key]")
	}
	return strings.Join(strings.Fields(strings.ToValidUTF8(text[:min(len(text), 300)], "")), " ")
}

// retryAfter reads seconds or a date.
func retryAfter(value string) time.Duration {
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseFloat(value, 64)
	return time.Duration(min(seconds, 1e6) * float64(time.Second))
}
