package runner

import (
	"strconv"

	"golang.org/x/sys/windows"
)

// inspect returns when a process started, which is empty if there is no such process, and
// whether it has ended.
func inspect(pid int) (started string, ended bool) {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION|windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return "", false
	}
	defer closeHandle(process)
	var created, unused windows.Filetime
	if err := windows.GetProcessTimes(process, &created, &unused, &unused, &unused); err != nil {
		return "", false
	}
	event, err := windows.WaitForSingleObject(process, 0)
	return strconv.FormatInt(created.Nanoseconds(), 10), err == nil && event == windows.WAIT_OBJECT_0
}
