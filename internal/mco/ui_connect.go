package mco

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"example.org/muster/client"
)

// uiConnectWait is how long mco ui waits for its first connection before it serves without one.
const uiConnectWait = 400 * time.Millisecond

// connectInBackground begins to connect, and returns a function that gives that attempt's result
// and then makes further attempts. It fails if the first attempt at once meets a fault that waiting
// cannot mend, such as a missing key.
func (a *app) connectInBackground(ctx context.Context) (func(context.Context) (*client.Client, error), error) {
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	typed := &typedPassphrases{ask: a.passphrase, answers: map[string][]byte{}}
	open, closeClient := context.WithCancel(context.WithoutCancel(ctx))
	var closing sync.WaitGroup
	a.onClose(func() {
		closeClient()
		closing.Wait()
	})
	attempt := func(ctx context.Context) (*client.Client, error) {
		c, err := client.ConnectWith(ctx, cfg, client.Options{Passphrase: typed.forAttempt(), Warn: a.warn, Alert: a.alert})
		if err == nil {
			closing.Go(func() {
				<-open.Done()
				c.Close()
			})
		}
		return c, err
	}

	first := sync.OnceValues(func() (*client.Client, error) { return attempt(ctx) })
	ended := make(chan error, 1)
	go func() {
		_, err := first()
		ended <- err
	}()
	for waiting := true; waiting; {
		select {
		case err := <-ended:
			if err != nil && !errors.Is(err, client.ErrCannotConnect) {
				return nil, err
			}
			if err != nil {
				a.warn(err.Error() + "; the console keeps trying")
			}
			waiting = false
		case <-time.After(uiConnectWait):
			waiting = typed.awaitPrompt()
		}
	}
	attempts := 0
	return func(ctx context.Context) (*client.Client, error) {
		attempts++
		if attempts == 1 {
			return first()
		}
		return attempt(ctx)
	}, nil
}

// typedPassphrases remembers what the user typed, so that each attempt to connect does not ask again.
type typedPassphrases struct {
	ask func(prompt string) ([]byte, error)

	mu      sync.Mutex // It is held during a prompt.
	answers map[string][]byte
}

// forAttempt returns the passphrase function of one attempt. A prompt that comes twice in an attempt
// means that the answer was wrong, so the user is asked again.
func (t *typedPassphrases) forAttempt() func(string) ([]byte, error) {
	tried := map[string]bool{}
	return func(prompt string) ([]byte, error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.answers[prompt] == nil || tried[prompt] {
			answer, err := t.ask(prompt)
			if err != nil {
				return nil, err
			}
			t.answers[prompt] = answer
		}
		tried[prompt] = true
		return bytes.Clone(t.answers[prompt]), nil
	}
}

// awaitPrompt waits for the answer to an open prompt, and reports whether there was one.
func (t *typedPassphrases) awaitPrompt() bool {
	open := !t.mu.TryLock()
	if open {
		t.mu.Lock()
	}
	t.mu.Unlock()
	return open
}
