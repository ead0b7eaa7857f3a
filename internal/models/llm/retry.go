package llm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"reflect"
	"slices"
	"time"
)

const (
	attempts     = 6 // at each endpoint
	longestPause = 10 * time.Minute
	// notablePause is one that a user would wonder about.
	notablePause = 5 * time.Second
)

// route is one request's standing with an endpoint.
type route struct {
	*Endpoint
	failures  int
	notBefore time.Time
}

// call sends r until an endpoint answers it, or each has failed for good.
func (c *Client) call(ctx context.Context, r Request) (Reply, *Endpoint, error) {
	var routes []*route
	for _, e := range c.config.Endpoints {
		routes = append(routes, &route{Endpoint: e})
	}
	for {
		to, err := takeSlot(ctx, routes)
		if err != nil {
			return Reply{}, nil, err
		}
		reply, err := c.send(ctx, to.Endpoint, r)
		// The rest must begin before another request takes the slot.
		again := err != nil && ctx.Err() == nil && c.backOff(to, err)
		<-to.slots
		switch {
		case err == nil:
			return reply, to.Endpoint, nil
		case ctx.Err() != nil:
			return Reply{}, nil, context.Cause(ctx)
		case hasStatus(err, http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity):
			c.count(func(u *Usage) { u.Refused++ })
			c.config.Logf("%s refused a request: %v", c.config.Model, err)
			return Reply{}, nil, fmt.Errorf("%w: %s: %w", ErrRefused, to.url, err)
		case !again && len(routes) == 1:
			return Reply{}, nil, fmt.Errorf("%w: %s, at attempt %d: %w", ErrUnavailable, to.url, to.failures, err)
		case !again:
			c.config.Logf("%s failed, so the other endpoints are used: %v", to.url, err)
			routes = slices.DeleteFunc(routes, func(other *route) bool { return other == to })
		}
		c.count(func(u *Usage) { u.Retries++ })
	}
}

func hasStatus(err error, statuses ...int) bool {
	s, ok := errors.AsType[*statusError](err)
	return ok && slices.Contains(statuses, s.status)
}

// backOff notes a failure, and reports whether the route is worth another attempt.
func (c *Client) backOff(to *route, err error) bool {
	pause := c.config.FirstPause << to.failures
	pause += rand.N(pause/4 + 1)
	to.failures++
	// What says that the server is busy or down holds back every request to it.
	everyone := false
	if s, ok := errors.AsType[*statusError](err); ok {
		if s.status < 500 && !hasStatus(err, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests) {
			return false
		}
		pause, everyone = max(pause, s.pause), s.pause > 0 || s.status == http.StatusTooManyRequests
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		if everyone = true; !to.reached.Load() {
			return false
		}
	}
	if to.failures == attempts || pause > longestPause {
		return false
	}
	if to.notBefore = time.Now().Add(pause); everyone {
		to.rest(to.notBefore)
	}
	if pause >= notablePause {
		c.config.Logf("%s: %v; trying again after a pause", to.url, err)
	}
	return true
}

// takeSlot waits for room at any endpoint that is not resting.
func takeSlot(ctx context.Context, routes []*route) (*route, error) {
	for ctx.Err() == nil {
		cases := make([]reflect.SelectCase, len(routes), len(routes)+1)
		for i, r := range routes {
			if wait := r.wait(); wait > 0 {
				cases[i] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(time.After(wait))}
			} else {
				cases[i] = reflect.SelectCase{Dir: reflect.SelectSend, Chan: reflect.ValueOf(r.slots), Send: reflect.ValueOf(struct{}{})}
			}
		}
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())})
		if i, _, _ := reflect.Select(cases); cases[i].Dir == reflect.SelectSend {
			if routes[i].wait() <= 0 {
				return routes[i], nil
			}
			<-routes[i].slots // a rest began meanwhile
		}
	}
	return nil, context.Cause(ctx)
}

func (r *route) wait() time.Duration {
	return max(time.Until(r.notBefore), time.Until(r.rest(time.Time{})))
}
