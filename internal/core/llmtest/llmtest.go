// Package llmtest is a scripted chat endpoint, for tests and demonstrations. It
// speaks OpenAI's Chat Completions and Responses APIs under any base path, and
// counts a word as a token.
package llmtest

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Message is one turn of a conversation.
type Message struct{ Role, Content string }

// Request is what a client asked.
type Request struct {
	Model       string
	Messages    []Message
	Temperature float64
	MaxTokens   int
	// N is the order of arrival, from 0.
	N int
	// URI, Header and Body are as they were sent.
	URI    string
	Header http.Header
	Body   string
}

// Text joins the messages.
func (r Request) Text() string {
	var contents []string
	for _, m := range r.Messages {
		contents = append(contents, m.Content)
	}
	return strings.Join(contents, "\n")
}

// Last returns the last message.
func (r Request) Last() string { return r.Messages[len(r.Messages)-1].Content }

// Reply is what to answer.
type Reply struct {
	Text   string
	CutOff bool
	// Status, if not 0, makes it an error with Text as its message.
	Status     int
	Code       string
	RetryAfter string
	// Hang answers nothing, until the client gives up.
	Hang bool
}

// Script answers requests, perhaps several at once.
type Script = func(Request) Reply

// Texts answers with each text in turn, and then repeats the last.
func Texts(texts ...string) Script {
	return func(r Request) Reply { return Reply{Text: texts[min(r.N, len(texts)-1)]} }
}

// Server is a running endpoint.
type Server struct {
	// URL is the base URL, which ends in /v1.
	URL string

	mu       sync.Mutex
	requests []Request
}

// Start serves script on loopback until the test ends.
func Start(t interface{ Cleanup(func()) }, script Script) *Server {
	s := new(Server)
	server := httptest.NewServer(Handler(func(r Request) Reply {
		s.mu.Lock()
		s.requests = append(s.requests, r)
		s.mu.Unlock()
		return script(r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL + "/v1"
	return s
}

// Requests returns the requests so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

type object = map[string]any

// Handler serves script.
func Handler(script Script) http.Handler {
	var arrivals atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		responses := strings.HasSuffix(req.URL.Path, "/responses")
		reply := Reply{Status: http.StatusNotFound, Text: "this is no request for a chat"}
		r, ok := read(req)
		if ok && (responses || strings.HasSuffix(req.URL.Path, "/chat/completions")) {
			r.N = int(arrivals.Add(1) - 1)
			reply = script(r)
		}
		if reply.Hang {
			<-req.Context().Done()
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if reply.RetryAfter != "" {
			w.Header().Set("Retry-After", reply.RetryAfter)
		}
		w.WriteHeader(cmp.Or(reply.Status, http.StatusOK))
		_ = json.NewEncoder(w).Encode(answer(r, reply, responses)) // the client may have gone
	})
}

func read(req *http.Request) (Request, bool) {
	var body struct {
		Model           string
		Messages, Input []Message
		Temperature     float64
		MaxTokens       int `json:"max_tokens"`
		MaxCompletion   int `json:"max_completion_tokens"`
		MaxOutput       int `json:"max_output_tokens"`
	}
	data, err := io.ReadAll(req.Body)
	if err == nil {
		err = json.Unmarshal(data, &body)
	}
	r := Request{Model: body.Model, Messages: slices.Concat(body.Messages, body.Input), Temperature: body.Temperature,
		MaxTokens: cmp.Or(body.MaxTokens, body.MaxCompletion, body.MaxOutput), URI: req.RequestURI, Header: req.Header, Body: string(data)}
	return r, err == nil && len(r.Messages) > 0
}

func answer(r Request, reply Reply, responses bool) object {
	in, out := len(strings.Fields(r.Text())), len(strings.Fields(reply.Text))
	status, finish := "completed", "stop"
	if reply.CutOff {
		status, finish = "incomplete", "length"
	}
	switch {
	case reply.Status != 0:
		return object{"error": object{"message": cmp.Or(reply.Text, http.StatusText(reply.Status)), "code": reply.Code}}
	case responses:
		return object{"object": "response", "model": r.Model, "status": status,
			"output": []object{{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": reply.Text}}}},
			"usage":  object{"input_tokens": in, "output_tokens": out, "total_tokens": in + out}}
	}
	return object{"object": "chat.completion", "model": r.Model,
		"choices": []object{{"index": 0, "finish_reason": finish, "message": object{"role": "assistant", "content": reply.Text}}},
		"usage":   object{"prompt_tokens": in, "completion_tokens": out, "total_tokens": in + out}}
}
