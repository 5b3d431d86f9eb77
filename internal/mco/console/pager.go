package console

import (
	"net/url"
	"strconv"
)

// A pager is one page of a list. The template "pager" shows it.
type pager struct {
	// Start and End are the bounds of the page, for slicing the list.
	Start, End, Total int
	Page, Pages       int
	// Previous and Next are addresses, or empty.
	Previous, Next string
}

// newPager returns the page that the parameter "page" of address names, or the nearest that exists.
// Its links are that address with another page.
func newPager(address *url.URL, total, size int) pager {
	p := pager{Total: total, Pages: max(1, (total+size-1)/size)}
	page, _ := strconv.Atoi(address.Query().Get("page"))
	p.Page = min(max(page, 1), p.Pages)
	p.Start = (p.Page - 1) * size
	p.End = min(p.Start+size, total)
	if p.Page > 1 {
		p.Previous = withQuery(address, "page", strconv.Itoa(p.Page-1))
	}
	if p.Page < p.Pages {
		p.Next = withQuery(address, "page", strconv.Itoa(p.Page+1))
	}
	return p
}

// First is the position of the page's first entry, counted from one.
func (p pager) First() int { return min(p.Start+1, p.Total) }

// withQuery returns an address with the parameters that pairs of names and values give. An empty
// value removes its parameter.
func withQuery(address *url.URL, pairs ...string) string {
	query := address.Query()
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Del(pairs[i])
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: address.Path, RawPath: address.RawPath, RawQuery: query.Encode()}).String()
}
