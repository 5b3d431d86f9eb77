package node

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestFitKeepsAnObjectWithinTheLimit(t *testing.T) {
	long := strings.Repeat("a\"\x01é東", 40)
	data, err := json.Marshal(struct {
		Stdout string `json:"stdout"`
		Code   int    `json:"exitcode"`
		List   []int  `json:"list"`
	}{long, 3, make([]int, 300)})
	if err != nil {
		t.Fatal(err)
	}
	for limit := 60; limit < len(data); limit++ {
		fitted, size := fitWithin(data, limit)
		var got struct {
			Stdout   string
			Exitcode int
		}
		if err := json.Unmarshal(fitted, &got); err != nil || len(fitted) > limit || size != int64(len(data)) ||
			!utf8.Valid(fitted) || !strings.HasPrefix(long, got.Stdout) || got.Exitcode != 3 {
			t.Fatalf("limit %d: %s (size %d, %v)", limit, fitted, size, err)
		}
	}
	if fitted, size := fitWithin(data, len(data)); size != 0 || string(fitted) != string(data) {
		t.Error("data at the limit was changed")
	}
}
