package remote

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/joho/godotenv"

	"batchd/internal/app/kinds"
	"batchd/internal/models/llm"
)

// ChatURL checks the base URL of a chat endpoint, and returns its usual form.
func ChatURL(text string) (string, error) {
	a, err := parse(strings.TrimSpace(text))
	if a.nim || a.model != "" || err != nil && !strings.ContainsAny(text, "@?") {
		return "", kinds.Invalid("the URL of a chat endpoint is written like http://localhost:8000/v1")
	}
	return strings.TrimSuffix(a.url, "/chat/completions"), err
}

// OpenChat is a daemon's kinds.Env.OpenChatEndpoint. All jobs share a listed
// endpoint's requests, and none chooses its key.
func (list Endpoints) OpenChat(e kinds.ChatEndpoint, _ int) (*llm.Endpoint, error) {
	url, err := ChatURL(e.URL)
	if err != nil {
		return nil, err
	}
	listed, err := list.find(url)
	if err != nil {
		return nil, err
	}
	return listed.chat, nil
}

// OpenAnyChat is a one-shot command's kinds.Env.OpenChatEndpoint.
func OpenAnyChat(e kinds.ChatEndpoint, requests int) (*llm.Endpoint, error) {
	url, err := ChatURL(e.URL)
	if err != nil {
		return nil, err
	}
	settings, err := ReadSettings()
	if err != nil {
		return nil, err
	}
	key := settings.Get(e.KeyVariable)
	if e.KeyVariable == "" {
		key = settings.keyFor(url)
	} else if key == "" {
		return nil, kinds.Invalid("endpoint %s: key= takes the name of a variable in the environment or .env, and that one is not set", url)
	}
	return llm.NewEndpoint(url, key, cmp.Or(requests, defaultRequests)), nil
}

// Settings are the variables of the environment and, behind them, of .env in
// the working folder.
type Settings struct{ dotenv map[string]string }

// ReadSettings reads .env, if there is one.
func ReadSettings() (Settings, error) {
	// A folder of that name is a Python environment.
	if info, err := os.Stat(".env"); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		return Settings{}, nil
	}
	data, err := os.ReadFile(".env")
	if err != nil {
		return Settings{}, err
	}
	values, err := godotenv.UnmarshalBytes(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil { // which quotes the file, keys and all
		return Settings{}, kinds.Invalid(".env cannot be read; each line must be NAME=value in UTF-8, with its quotes closed, or a # comment")
	}
	return Settings{values}, nil
}

// Get returns the first of some variables that is set, looking through all of
// the environment before .env.
func (s Settings) Get(names ...string) string {
	return cmp.Or(first(os.Getenv, names), first(func(name string) string { return s.dotenv[name] }, names))
}

func first(lookUp func(string) string, names []string) string {
	for _, name := range names {
		if value := strings.TrimSpace(lookUp(name)); value != "" {
			return value
		}
	}
	return ""
}

const openAIURL = "https://api.openai.com/v1"

// providers pair the variables for a key with those for its URL, in order of preference.
var providers = []struct {
	key  string
	urls []string
	// anyURL lets the key go to the URL that a user gives, if its own is not set.
	anyURL bool
	home   string
}{
	{key: "API_KEY", urls: []string{"BASE_URL"}, anyURL: true},
	{key: "OPENAI_API_KEY", urls: []string{"OPENAI_BASE_URL", "OPENAI_API_BASE"}, home: openAIURL},
	{key: "VLLM_API_KEY", urls: []string{"VLLM_BASE_URL", "VLLM_API_BASE"}, anyURL: true},
	{key: "AZURE_OPENAI_API_KEY", urls: []string{AzureVariable}},
}

// AzureVariable holds the URL of an Azure resource.
const AzureVariable = "AZURE_OPENAI_ENDPOINT"

// DefaultURL returns the chat endpoint that the settings name, or "". A .env
// may have come with somebody's repository, so it cannot direct a key of the
// environment.
func (s Settings) DefaultURL(local bool) (string, error) {
	var names []string
	for _, p := range providers {
		names = append(names, p.urls...)
	}
	text := s.Get(names...)
	if text == "" {
		if s.Get("OPENAI_API_KEY") != "" {
			return openAIURL, nil
		}
		return "", nil
	}
	url, err := ChatURL(text)
	if err != nil {
		return "", fmt.Errorf("BASE_URL or the like, in the environment or .env: %w", err)
	}
	for _, p := range providers {
		if key := first(os.Getenv, []string{p.key}); local && first(os.Getenv, names) == "" && key != "" && key == s.keyFor(url) && key != s.dotenv[p.key] {
			return "", kinds.Invalid(".env names %s, and %s is the environment's; to send it there, give --llm-url %[1]s, or set both in one place", url, p.key)
		}
	}
	return url, nil
}

// keyFor returns the key that is meant for url, or "".
func (s Settings) keyFor(url string) (key string) {
	for _, p := range providers {
		own := cmp.Or(s.Get(p.urls...), p.home)
		if usual, _ := ChatURL(own); usual == url && s.Get(p.key) != "" {
			return s.Get(p.key)
		}
		if own == "" && p.anyURL {
			key = cmp.Or(key, s.Get(p.key))
		}
	}
	return key
}
