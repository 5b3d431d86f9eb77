package fleet

import (
	"slices"
	"sync"
)

// A cache keeps the most recently used entries, up to its limit.
type cache[T any] struct {
	limit int
	// loading is held while an entry is loaded, so that it is loaded once.
	loading sync.Mutex

	mu      sync.Mutex
	entries []entry[T] // The most recently used is last.
}

type entry[T any] struct {
	stamp
	key   string
	value T
}

// get returns the entry for a key, if there is one that holds at now.
func (c *cache[T]) get(key string, now stamp) (entry[T], bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.entries, func(e entry[T]) bool { return e.key == key })
	if i < 0 || !c.entries[i].holds(now) {
		return entry[T]{}, false
	}
	e := c.entries[i]
	c.entries = append(slices.Delete(c.entries, i, i+1), e)
	return e, true
}

func (c *cache[T]) put(e entry[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = slices.DeleteFunc(c.entries, func(old entry[T]) bool { return old.key == e.key })
	if len(c.entries) == c.limit {
		c.entries = slices.Delete(c.entries, 0, 1)
	}
	c.entries = append(c.entries, e)
}

// all returns every entry, however old.
func (c *cache[T]) all() []entry[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.entries)
}

// load returns the entry for a key, and calls read if there is none that holds at now. A failure is
// not kept.
func (c *cache[T]) load(key string, now stamp, read func() (T, error)) (entry[T], error) {
	if e, found := c.get(key, now); found {
		return e, nil
	}
	c.loading.Lock()
	defer c.loading.Unlock()
	if e, found := c.get(key, now); found {
		return e, nil
	}
	value, err := read()
	e := entry[T]{now, key, value}
	if err == nil {
		c.put(e)
	}
	return e, err
}
