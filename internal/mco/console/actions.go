package console

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// An answer tells the browser what to do after an action. Without Redirect or Dialog, the page is
// refreshed in place.
type answer struct {
	// Redirect is an address of the console to go to.
	Redirect string
	// Toast is a short message of success.
	Toast string
	// Dialog, if it has a Template, is shown as the content of a modal dialog. The form that
	// was sent can then be sent again, so an action that answers with a dialog must have run nothing.
	Dialog view
}

// An actionReply is an answer, or an error, as the browser gets it.
type actionReply struct {
	Redirect string `json:"redirect,omitempty"`
	Toast    string `json:"toast,omitempty"`
	Dialog   string `json:"dialog,omitempty"`
	Error    string `json:"error,omitempty"`
	// Key replaces the form's key, so that the form can be corrected and sent again.
	Key string `json:"key,omitempty"`
}

// action registers something that a form does: <form method="post" action="PATTERN">{{once}}.
// For each key, act runs once, and a repeated request gets the first answer. The request's context
// does not end when the tab closes. An error is shown in the form.
func (s *Server) action(pattern string, act func(*request) (answer, error)) {
	s.handle("POST "+pattern, func(w http.ResponseWriter, r *http.Request) {
		var reply actionReply
		err := parseForm(w, r)
		if err == nil {
			reply, err = s.keys.once(r.PostFormValue("once"), r.URL.Path, func() actionReply {
				return s.runAction(&request{r.WithContext(s.ctx)}, act)
			})
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			reply = actionReply{Error: explain(err).Message}
		}
		_ = json.NewEncoder(w).Encode(reply) // It fails only if the browser has gone.
	})
}

func (s *Server) runAction(r *request, act func(*request) (answer, error)) actionReply {
	a, err := act(r)
	reply := actionReply{Redirect: a.Redirect, Toast: a.Toast}
	if err == nil && a.Dialog.Template != "" {
		var html []byte
		html, err = s.render(a.Dialog)
		reply.Dialog, reply.Key = string(html), s.keys.issue()
	}
	if err != nil {
		return actionReply{Error: explain(err).Message, Key: s.keys.issue()}
	}
	return reply
}

// keptReplies is how many actions' replies are remembered.
const keptReplies = 2048

var (
	errStaleForm = errors.New("this form is out of date, and nothing was run; reload the page")
	errEnding    = errors.New("mco ui is ending, and starts nothing more")
)

// actionKeys issues the one-time keys of forms, and remembers the reply to each that was used.
// Keys are numbered, so that one whose reply has been forgotten is refused.
type actionKeys struct {
	prefix  string
	running sync.WaitGroup

	mu        sync.Mutex
	issued    uint64
	forgotten uint64 // The highest key whose reply was dropped.
	ending    bool
	replies   map[keyUse]func() actionReply
	order     []keyUse
}

// A keyUse includes the path, because a form's buttons can lead to different actions.
type keyUse struct {
	number uint64
	path   string
}

func newActionKeys() *actionKeys {
	return &actionKeys{prefix: rand.Text()[:10] + "-", replies: map[keyUse]func() actionReply{}}
}

func (k *actionKeys) issue() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.issued++
	return k.prefix + strconv.FormatUint(k.issued, 10)
}

// once returns the reply of the first run with this key and path, and waits for it if need be.
func (k *actionKeys) once(key, path string, run func() actionReply) (actionReply, error) {
	digits, ours := strings.CutPrefix(key, k.prefix)
	number, err := strconv.ParseUint(digits, 10, 64)
	if !ours || err != nil {
		return actionReply{}, errStaleForm
	}
	reply, err := k.claim(keyUse{number, path}, run)
	if err != nil {
		return actionReply{}, err
	}
	return reply(), nil
}

func (k *actionKeys) claim(use keyUse, run func() actionReply) (func() actionReply, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch reply, used := k.replies[use]; {
	case used:
		return reply, nil
	case use.number <= k.forgotten || use.number > k.issued:
		return nil, errStaleForm
	case k.ending:
		return nil, errEnding
	}
	k.running.Add(1)
	k.replies[use] = sync.OnceValue(func() actionReply {
		defer k.running.Done()
		return run()
	})
	k.order = append(k.order, use)
	if len(k.order) > keptReplies {
		k.forgotten = max(k.forgotten, k.order[0].number)
		delete(k.replies, k.order[0])
		k.order = k.order[1:]
	}
	return k.replies[use], nil
}

// finish refuses further actions, and waits until those that run have answered or ctx ends.
func (k *actionKeys) finish(ctx context.Context) {
	k.mu.Lock()
	k.ending = true
	k.mu.Unlock()
	ctx, done := context.WithCancel(ctx)
	go func() {
		defer done()
		k.running.Wait()
	}()
	<-ctx.Done()
}
