package task

import (
	"bytes"
	_ "embed" // The wrapper is embedded.
	"encoding/base64"
	"encoding/json"
	"fmt"
)

const wrapperName = "run-task.ps1"

// wrapper is the script that gives a PowerShell task its parameters as named arguments.
//
//go:embed wrapper.ps1
var wrapper []byte

// encodeForPowerShell writes each JSON token of the parameters on a line, for the wrapper's stdin. So no
// value is on a command line or is read as code. PowerShell's own JSON parser would turn some text into dates.
func encodeForPowerShell(params parameters) []byte {
	encoded, _ := json.Marshal(params) // Each value has been checked.
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var lines []byte
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		switch value := token.(type) {
		case string:
			lines = base64.StdEncoding.AppendEncode(append(lines, 's'), []byte(value))
		case json.Number:
			tag := 'i'
			if _, err := value.Int64(); err != nil {
				tag = 'd'
			}
			lines = fmt.Appendf(lines, "%c%s", tag, value)
		case nil:
			lines = append(lines, 'n')
		default: // A bracket, or the first letter of true or false.
			lines = append(lines, fmt.Sprint(value)[0])
		}
		lines = append(lines, '\n')
	}
	return lines
}
