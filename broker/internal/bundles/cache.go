package bundles

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"
)

// These say how many packed bundles and how many deltas stay in memory.
const (
	cachedContents = 4
	cachedDeltas   = 32
)

// A contentCache holds the contents that were read last, because every target of a push asks for
// the same one at once. The value of a key never changes.
type contentCache struct {
	limit int
	reads singleflight.Group

	mu     sync.Mutex
	latest []cachedContent // The newest is first.
}

type cachedContent struct {
	key    string
	packed []byte
}

func (c *contentCache) get(key string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cached := range c.latest {
		if cached.key == key {
			return cached.packed
		}
	}
	return nil
}

func (c *contentCache) add(key string, packed []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest = slices.Insert(c.latest[:min(len(c.latest), c.limit-1)], 0, cachedContent{key, packed})
}

// load returns the value of a key, and calls read if the cache lacks it.
func (c *contentCache) load(key string, read func() ([]byte, error)) ([]byte, error) {
	if packed := c.get(key); packed != nil {
		return packed, nil
	}
	value, err, _ := c.reads.Do(key, func() (any, error) {
		packed, err := read()
		if err == nil {
			c.add(key, packed)
		}
		return packed, err
	})
	packed, _ := value.([]byte)
	return packed, err
}

// content returns a packed bundle, which must not be changed.
func (s *Service) content(ctx context.Context, key string) ([]byte, error) {
	return s.cache.load(key, func() ([]byte, error) {
		e, err := s.contents.GetFixed(ctx, key)
		return e.Value, err
	})
}
