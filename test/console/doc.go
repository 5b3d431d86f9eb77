// Package console tests mco ui against a real lab. The tests with the build tag browser drive it in
// Chromium through package browsertest; the others need only Go, and use package consoletest.
package console
