package stomp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	maxLine    = 8 << 10
	maxHeaders = 128
)

// Headers are a frame's headers, unescaped.
type Headers map[string]string

// A Frame is one unit of the protocol.
type Frame struct {
	Command string
	Headers Headers
	Body    []byte
	// TooLarge reports that the body was past the limit and was thrown away.
	TooLarge bool
}

// encode returns the frame's bytes. Line breaks in headers are refused whatever
// the version, since not every version can escape them and no name here has any.
func (f Frame) encode(escaped bool) ([]byte, error) {
	out := append([]byte(f.Command), '\n')
	for _, name := range slices.Sorted(maps.Keys(f.Headers)) {
		value := f.Headers[name]
		if strings.ContainsAny(value, "\r\n\x00") {
			return nil, fmt.Errorf("the STOMP header %s cannot hold a line break or NUL", name)
		}
		if escaped {
			value = strings.ReplaceAll(strings.ReplaceAll(value, `\`, `\\`), ":", `\c`)
		}
		out = fmt.Appendf(out, "%s:%s\n", name, value)
	}
	if len(f.Body) > 0 {
		out = fmt.Appendf(out, "content-length:%d\n", len(f.Body))
	}
	return append(append(append(out, '\n'), f.Body...), 0), nil
}

type frameReader struct {
	in       *bufio.Reader
	maxBody  int
	unescape *strings.Replacer // Nil in version 1.0 and before the version is known.
}

func newFrameReader(r io.Reader, maxBody int) *frameReader {
	return &frameReader{in: bufio.NewReaderSize(r, maxLine), maxBody: maxBody}
}

func (r *frameReader) useEscapes() {
	r.unescape = strings.NewReplacer(`\\`, `\`, `\c`, ":", `\n`, "\n", `\r`, "\r")
}

// read returns the next frame, passing over heartbeats.
func (r *frameReader) read() (f Frame, err error) {
	for f.Command == "" {
		if f.Command, err = r.line(); err != nil {
			return f, err
		}
	}
	if f.Headers, err = r.headers(); err != nil {
		return f, err
	}
	body := &boundedBuffer{room: r.maxBody}
	if length, ok := f.Headers["content-length"]; ok {
		err = r.countedBody(body, length)
	} else {
		err = r.terminatedBody(body)
	}
	f.TooLarge = body.room < 0
	if !f.TooLarge {
		f.Body = body.data
	}
	return f, err
}

func (r *frameReader) headers() (Headers, error) {
	headers := Headers{}
	for range maxHeaders {
		line, err := r.line()
		if line == "" {
			return headers, err
		}
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, errors.New("a STOMP header has no colon")
		}
		if r.unescape != nil {
			name, value = r.unescape.Replace(name), r.unescape.Replace(value)
		}
		if _, repeated := headers[name]; !repeated { // The first one counts.
			headers[name] = value
		}
	}
	return nil, fmt.Errorf("a STOMP frame has %d headers or more", maxHeaders)
}

func (r *frameReader) line() (string, error) {
	line, err := r.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		err = fmt.Errorf("a STOMP header is longer than %d bytes", maxLine)
	}
	if err != nil {
		return "", err
	}
	return string(bytes.TrimSuffix(line[:len(line)-1], []byte{'\r'})), nil
}

func (r *frameReader) countedBody(body io.Writer, length string) error {
	n, err := strconv.ParseUint(length, 10, 63)
	if err != nil {
		return errors.New("a STOMP frame has a malformed content-length")
	}
	if _, err := io.CopyN(body, r.in, int64(n)); err != nil {
		return err
	}
	end, err := r.in.ReadByte()
	if err == nil && end != 0 {
		err = errors.New("a STOMP frame is longer than its content-length")
	}
	return err
}

func (r *frameReader) terminatedBody(body *boundedBuffer) error {
	for {
		piece, err := r.in.ReadSlice(0)
		body.reconnectLoop(bytes.TrimSuffix(piece, []byte{0}))
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// A boundedBuffer stops keeping what it is given once its room is used up, so
// that one large message does not cost the connection.
type boundedBuffer struct {
	data []byte
	room int
}

func (b *boundedBuffer) reconnectLoop(p []byte) {
	b.room = max(b.room-len(p), -1)
	if b.room >= 0 {
		b.data = append(b.data, p...)
	}
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.reconnectLoop(p)
	return len(p), nil
}
