package runner

import (
	"bytes"
	"unicode/utf8"

	"example.org/muster/client"
)

// A Stream says where a line came from.
type Stream uint8

// The streams.
const (
	Stdout Stream = iota
	Stderr
	// Notice is the console's own word that output is missing.
	Notice
)

// String returns "stdout", "stderr" or "missing".
func (s Stream) String() string { return [...]string{"stdout", "stderr", "missing"}[s] }

// A chunk is some whole lines in the spool.
type chunk struct {
	offset      int64
	size, lines int32
	target      int32 // The index of the node that wrote live output.
	stream      Stream
}

const (
	longestLine = 2000 // A longer line is shown as several.
	chunkSize   = 32 << 10
	// mostChunks bounds the index of a job's live output to 24 MB.
	mostChunks = 1 << 20
)

// liveOutput is what the nodes wrote while they ran, in the order of its arrival.
type liveOutput struct {
	chunks  []chunk // It is only appended to, so a copy of the slice can be read without the lock.
	partial map[source][]byte
}

type source struct {
	target int
	stream Stream
}

// cutLine returns the first line of text, without its newline, and the rest. isWhole is false if
// more text could make the line longer.
func cutLine(text []byte) (line, rest []byte, isWhole bool) {
	if i := bytes.IndexByte(text[:min(len(text), longestLine+1)], '\n'); i >= 0 {
		return text[:i], text[i+1:], true
	}
	if len(text) <= longestLine {
		return text, nil, false
	}
	end := longestLine
	for end > longestLine-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end], text[end:], true
}

// store writes text to the spool, and appends its chunks, which have the target and stream of c.
// The caller holds j.mu.
func (j *Job) store(chunks []chunk, c chunk, text []byte) []chunk {
	var data []byte
	for len(text) > 0 {
		var line []byte
		line, text, _ = cutLine(text)
		data = append(append(data, bytes.TrimSuffix(line, []byte("\r"))...), '\n')
		c.lines++
		if len(text) > 0 && len(data) < chunkSize {
			continue
		}
		offset, err := j.texts.add(data)
		if err != nil {
			j.status.Problem = "Some output could not be kept: " + err.Error()
			break
		}
		c.offset, c.size = offset, int32(len(data))
		chunks = append(chunks, c)
		data, c.lines = data[:0], 0
	}
	return chunks
}

func (j *Job) addOutput(o client.Output) {
	j.updateTarget(o.Sender, func(i int) {
		if o.AfterGap {
			j.flushOutput(i)
			j.storeOutput(source{i, Notice}, []byte("Some lines were lost on their way."))
		}
		from := source{i, Stdout}
		if o.Stderr {
			from.stream = Stderr
		}
		text := append(j.live.partial[from], o.Data...)
		unfinished := text
		for {
			_, rest, isWhole := cutLine(unfinished)
			if !isWhole {
				break
			}
			unfinished = rest
		}
		j.storeOutput(from, text[:len(text)-len(unfinished)])
		delete(j.live.partial, from)
		if len(unfinished) > 0 {
			if j.live.partial == nil {
				j.live.partial = map[source][]byte{}
			}
			j.live.partial[from] = bytes.Clone(unfinished)
		}
	})
}

func (j *Job) storeOutput(from source, text []byte) {
	known := len(j.live.chunks)
	if known >= mostChunks {
		j.status.Problem = "The rest of the live output was not kept, because it came in over a million parts."
		return
	}
	j.live.chunks = j.store(j.live.chunks, chunk{target: int32(from.target), stream: from.stream}, text)
	for _, c := range j.live.chunks[known:] {
		j.status.LiveLines += int(c.lines)
	}
}

// flushOutput stores a target's unfinished lines.
func (j *Job) flushOutput(target int) {
	for _, from := range []source{{target, Stdout}, {target, Stderr}} {
		if text := j.live.partial[from]; text != nil {
			j.storeOutput(from, text)
			delete(j.live.partial, from)
		}
	}
}

func (j *Job) endOutput(target int, isCut bool) {
	j.flushOutput(target)
	if isCut {
		const why = "The rest was past the limit of 64 MiB of live output, or was lost on its way."
		j.storeOutput(source{target, Notice}, []byte(why))
	}
}
