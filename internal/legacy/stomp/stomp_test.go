package stomp

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestReadsFrames(t *testing.T) {
	r := newFrameReader(strings.NewReader("\n\r\nMESSAGE\r\na:1\\c2\\\\n\r\na:second\r\n\r\nhi\x00\n"+
		"MESSAGE\ncontent-length:3\n\na\x00b\x00"+
		"MESSAGE\ncontent-length:5\n\n12345\x00"+
		"MESSAGE\n\n"+strings.Repeat("x", 3*maxLine)+"\x00"+
		"RECEIPT\n\n\x00"), 4)
	r.useEscapes()
	for _, want := range []Frame{
		{Command: "MESSAGE", Headers: Headers{"a": `1:2\n`}, Body: []byte("hi")},
		{Command: "MESSAGE", Headers: Headers{"content-length": "3"}, Body: []byte("a\x00b")},
		{Command: "MESSAGE", Headers: Headers{"content-length": "5"}, TooLarge: true},
		{Command: "MESSAGE", Headers: Headers{}, TooLarge: true},
		{Command: "RECEIPT", Headers: Headers{}},
	} {
		got, err := r.read()
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	}
}

func TestAHeaderCannotAddAnother(t *testing.T) {
	for _, escaped := range []bool{false, true} {
		if _, err := (Frame{
			Command: "SEND", Headers: Headers{"destination": "/queue/a\npersistent:true"},
		}).encode(escaped); err == nil {
			t.Errorf("escaped=%v: a line break was accepted", escaped)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("MESSAGE\nreply-to:a\\cb\ncontent-length:1\n\n\x00\x00"))
	f.Fuzz(func(t *testing.T, input []byte) {
		read := func(data []byte) (Frame, error) {
			r := newFrameReader(bytes.NewReader(data), 64)
			r.useEscapes()
			return r.read()
		}
		got, err := read(input)
		if err != nil {
			return
		}
		encoded, err := Frame{
			Command: "SEND", Headers: Headers{"to": got.Headers["reply-to"]}, Body: got.Body,
		}.encode(true)
		if err != nil || len(encoded) > maxLine {
			return
		}
		if again, err := read(encoded); err != nil || again.Headers["to"] != got.Headers["reply-to"] ||
			!bytes.Equal(again.Body, got.Body) {
			t.Fatalf("%q was read as %+v, %v", encoded, again, err)
		}
	})
}

// greeter answers one connection with a greeting and then says nothing, as no real
// server can be made to. The channel gets all that the client sent.
func greeter(t *testing.T, greeting string) (address string, heard <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	sent := make(chan string, 1)
	go func() {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		defer socket.Close()
		_, _ = io.WriteString(socket, greeting)
		all, _ := io.ReadAll(socket)
		sent <- string(all)
	}()
	return listener.Addr().String(), sent
}

func TestSilenceEndsTheConnection(t *testing.T) {
	address, heard := greeter(t, "CONNECTED\nversion:1.2\nheart-beat:200,200\n\n\x00")
	c, err := Dial(t.Context(), Options{Address: address, Heartbeat: 100 * time.Millisecond, MissedBeats: 4})
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Wait(); err.Error() != "no heartbeat for 1s" {
		t.Errorf("ended with %v", err)
	}
	if sent := <-heard; !strings.Contains(sent, "heart-beat:100,100\n") || !strings.Contains(sent, "\x00\n") {
		t.Errorf("no heartbeat in %q", sent)
	}
}

func TestBadGreetings(t *testing.T) {
	for greeting, want := range map[string]string{
		"ERROR\nmessage:Bad CONNECT\n\nAccess refused\nat x\x00": `"Bad CONNECT: Access refused"`,
		"CONNECTED\n\n\x00":     "only STOMP 1.0",
		"220 mail\r\nready\r\n": "no colon",
	} {
		address, _ := greeter(t, greeting)
		if _, err := Dial(t.Context(), Options{Address: address, MaxBody: 100}); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", greeting, err, want)
		}
	}
	address, _ := greeter(t, "")
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := Dial(ctx, Options{Address: address}); err == nil {
		t.Error("a server that never greets was accepted")
	}
}
