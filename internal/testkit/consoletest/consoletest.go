// Package consoletest starts mco ui for a lab, and makes the requests that its script would. It
// needs no browser.
package consoletest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// A Console is a running mco ui, to which the test has signed in.
type Console struct {
	*fleettest.Process
	t testing.TB
	// URL is like "http://127.0.0.1:PORT".
	URL    string
	Secret string
	taken  int // How many of the printed addresses have been returned.
}

// Start runs mco ui with more flags, as the fleet's User.
func Start(t testing.TB, f *fleettest.Fleet, flags ...string) *Console {
	t.Helper()
	return SignIn(t, f.StartMCO(append([]string{"ui", "--no-open"}, flags...)...))
}

// SignIn signs in to an mco ui that has just been started.
func SignIn(t testing.TB, ui *fleettest.Process) *Console {
	t.Helper()
	c := &Console{Process: ui, t: t}
	base, token, _ := strings.Cut(c.NextAddress(), "/#token=")
	c.URL = base
	response, secret := c.Send(c.Request(http.MethodPost, "/session", token))
	if response.StatusCode != http.StatusOK {
		t.Fatalf("signing in: %s: %s", response.Status, secret)
	}
	c.Secret = secret
	return c
}

// NextAddress returns the next one-time address. The previous one must have been used.
func (c *Console) NextAddress() string {
	c.t.Helper()
	fleettest.Eventually(c.t, "mco ui prints an address", func() bool {
		if !c.Running() {
			c.t.Fatalf("mco ui ended: %v", c.Wait())
		}
		return strings.Count(c.Stdout(), "\n") > c.taken
	})
	c.taken++
	return strings.Split(c.Stdout(), "\n")[c.taken-1]
}

// Request returns a request that carries the secret.
func (c *Console) Request(method, path, body string) *http.Request {
	c.t.Helper()
	r, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+path, strings.NewReader(body))
	fleettest.Check(c.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.Secret != "" {
		r.Header.Set("Authorization", "Bearer "+c.Secret)
	}
	return r
}

// A Response is the status and the header of an answer whose body has been read.
type Response struct {
	Status     string
	StatusCode int
	Header     http.Header
}

// Send makes a request, and returns the response and its body.
func (c *Console) Send(r *http.Request) (Response, string) {
	c.t.Helper()
	response, err := http.DefaultClient.Do(r)
	fleettest.Check(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fleettest.Check(c.t, err)
	return Response{response.Status, response.StatusCode, response.Header}, string(body)
}

// Get returns the HTML of a page or a fragment.
func (c *Console) Get(path string) string {
	c.t.Helper()
	return c.content(c.Request(http.MethodGet, path, ""))
}

// Post returns the HTML of a fragment for a form.
func (c *Console) Post(path string, form url.Values) string {
	c.t.Helper()
	return c.content(c.Request(http.MethodPost, path, form.Encode()))
}

func (c *Console) content(r *http.Request) string {
	c.t.Helper()
	response, body := c.Send(r)
	if response.StatusCode != http.StatusOK {
		c.t.Fatalf("%s %s: %s: %s", r.Method, r.URL, response.Status, body)
	}
	return body
}

// Await gets a page until it has all the texts, and returns it.
func (c *Console) Await(path string, texts ...string) string {
	c.t.Helper()
	var html string
	found := false
	defer func() {
		if !found {
			c.t.Logf("%s was last:\n%s", path, html)
		}
	}()
	fleettest.Eventually(c.t, path+" has "+strings.Join(texts, " and "), func() bool {
		html = c.Get(path)
		found = true
		for _, text := range texts {
			found = found && strings.Contains(html, text)
		}
		return found
	})
	return html
}

// A Reply is the answer to an action.
type Reply struct{ Redirect, Toast, Dialog, Error, Key string }

// Act posts a form to an action. The form needs the field "once", from [Key].
func (c *Console) Act(path string, form url.Values) Reply {
	c.t.Helper()
	_, body := c.Send(c.Request(http.MethodPost, path, form.Encode()))
	var reply Reply
	if err := json.Unmarshal([]byte(body), &reply); err != nil {
		c.t.Fatalf("POST %s: %v: %s", path, err, body)
	}
	return reply
}

// Key returns the first one-time key in some HTML.
func Key(t testing.TB, html string) string {
	t.Helper()
	match := regexp.MustCompile(`name="once" value="([^"]+)"`).FindStringSubmatch(html)
	if match == nil {
		t.Fatalf("there is no form with a key in:\n%s", html)
	}
	return match[1]
}
