package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	// confirmationLife is how long a confirmation can be answered. Its targets are from when it was shown.
	confirmationLife = 10 * time.Minute
	// mostWaiting bounds the plans in memory. Each lists all its targets.
	mostWaiting = 8
	// mostAnswered is how many answered confirmations are remembered.
	mostAnswered = 1000
)

var errStaleConfirmation = errors.New("this confirmation is out of date, so it started nothing; review the run again")

// A startFunc starts what was confirmed, and returns the address of its page. An error means that
// nothing was started.
type startFunc func(context.Context) (address string, err error)

// confirmations holds what the operator has been asked to confirm. The browser sends back only a key, so
// what starts is what was shown, and it starts at most once. The zero value is ready for use.
type confirmations struct {
	mu                sync.Mutex
	byKey             map[string]*confirmation
	waiting, answered []string // Keys, oldest first.
}

type confirmation struct {
	start startFunc // It is nil once the confirmation has been answered. It can hold sensitive inputs.
	word  string
	// expires is by the wall clock, because timers stand still while a laptop sleeps.
	expires time.Time
	done    chan struct{}
	// address is set when done is closed, unless nothing was started.
	address string
}

// offer keeps start until it is confirmed or out of date, and returns its key. Unless word is empty,
// the operator must type it.
func (c *confirmations) offer(word string, start startFunc) (key string) {
	key = rand.Text()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKey == nil {
		c.byKey = map[string]*confirmation{}
	}
	expires := time.Now().Add(confirmationLife).Round(0)
	c.byKey[key] = &confirmation{start: start, word: word, expires: expires, done: make(chan struct{})}
	c.waiting = append(c.waiting, key)
	if len(c.waiting) > mostWaiting {
		c.dropUnanswered(c.waiting[0])
		c.waiting = c.waiting[1:]
	}
	time.AfterFunc(confirmationLife, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.dropUnanswered(key)
	})
	return key
}

func (c *confirmations) dropUnanswered(key string) {
	if offered := c.byKey[key]; offered != nil && offered.start != nil {
		delete(c.byKey, key)
	}
}

// confirm starts what a key stands for. A second call starts nothing, and gets the same address.
func (c *confirmations) confirm(ctx context.Context, key, word string) (address string, err error) {
	offered, start, err := c.claim(key, word)
	if err != nil {
		return "", err
	}
	if start != nil {
		defer close(offered.done)
		address, err = start(ctx)
		if err == nil {
			offered.address = address
		}
		return offered.address, err
	}
	<-offered.done
	if offered.address == "" {
		return "", errStaleConfirmation // The first error, such as a held lock, may no longer be true.
	}
	return offered.address, nil
}

func (c *confirmations) claim(key, word string) (offered *confirmation, start startFunc, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	offered = c.byKey[key]
	switch {
	case offered == nil:
		return nil, nil, errStaleConfirmation
	case offered.start == nil:
		return offered, nil, nil
	case time.Now().After(offered.expires):
		return nil, nil, errStaleConfirmation
	case offered.word != "" && !strings.EqualFold(strings.TrimSpace(word), offered.word):
		return nil, nil, fmt.Errorf("type %q to confirm", offered.word)
	}
	start, offered.start = offered.start, nil
	c.answered = append(c.answered, key)
	if len(c.answered) > mostAnswered {
		delete(c.byKey, c.answered[0])
		c.answered = c.answered[1:]
	}
	return offered, start, nil
}
