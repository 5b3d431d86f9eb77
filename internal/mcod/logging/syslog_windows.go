package logging

import "errors"

func openSyslog(string) (sink, error) {
	return nil, errors.New("there is no syslog on Windows; set logger_type to file")
}
