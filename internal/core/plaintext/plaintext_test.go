package plaintext

import (
	"errors"
	"strings"
	"testing"
)

func TestTheLimitCountsDecodedText(t *testing.T) {
	for _, saved := range []string{"aé\n", "\ufeffaé\n", "\xff\xfea\x00\xe9\x00\n\x00", "\xfe\xff\x00a\x00\xe9\x00\n"} {
		if text, err := Read(strings.NewReader(saved), "f", 4); string(text) != "aé\n" || err != nil {
			t.Errorf("%q gave %q, %v", saved, text, err)
		}
		if _, err := Read(strings.NewReader(saved), "f", 3); !errors.Is(err, ErrTooLong) {
			t.Errorf("%q past the limit gave %v", saved, err)
		}
	}
}

func TestLineKeepsOnlyTabs(t *testing.T) {
	if got := Line("a\tb\r\n\x1b[2J\u009b"); got != "a\tb\ufffd\ufffd\ufffd[2J\ufffd" {
		t.Errorf("%q", got)
	}
}
