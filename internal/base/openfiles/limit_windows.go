package openfiles

// Limit returns Windows' fixed limit on a process's handles.
func Limit() int { return 1 << 24 }
