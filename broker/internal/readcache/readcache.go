// Package readcache holds the values that were last read from the store, because every target of
// a call asks for the same ones at once.
package readcache

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// A Cache is for values that never change. It is safe for concurrent use.
type Cache struct {
	// Limit is how many values it holds.
	Limit int
	// Lifetime, unless zero, is how long it holds each.
	Lifetime time.Duration

	reads singleflight.Group

	mu     sync.Mutex
	latest []entry // The newest is first.
}

type entry struct {
	key   string
	value []byte
}

func (c *Cache) get(key string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.latest {
		if e.key == key {
			return e.value
		}
	}
	return nil
}

// Add holds a value, and drops the oldest if there are too many.
func (c *Cache) Add(key string, value []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest = slices.Insert(c.latest[:min(len(c.latest), c.Limit-1)], 0, entry{key, value})
	if c.Lifetime > 0 {
		time.AfterFunc(c.Lifetime, func() { c.Drop(func(other string) bool { return other == key }) })
	}
}

// Drop forgets the values whose keys match.
func (c *Cache) Drop(matches func(key string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest = slices.DeleteFunc(c.latest, func(e entry) bool { return matches(e.key) })
}

// Load returns the value of a key, which must not be changed. If the cache lacks it, one call of
// read serves all who ask meanwhile.
func (c *Cache) Load(key string, read func() ([]byte, error)) ([]byte, error) {
	if value := c.get(key); value != nil {
		return value, nil
	}
	shared, err, _ := c.reads.Do(key, func() (any, error) {
		value, err := read()
		if err == nil {
			c.Add(key, value)
		}
		return value, err
	})
	value, _ := shared.([]byte)
	return value, err
}
