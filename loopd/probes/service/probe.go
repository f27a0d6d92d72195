//go:build unix

// A traced build adds this file to Go's runtime/coverage, which every program built with -cover imports.
// Whenever loopd asks, it writes down the counters and clears them. loopd/trace/go_counters.py reads them.

package coverage

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
	"time"
)

func init() {
	folder := os.Getenv("LOOPD_TRACE")
	if folder == "" {
		return
	}
	// The package net would bring cgo into programs that do without it.
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return
	}
	syscall.CloseOnExec(socket)
	if syscall.Connect(socket, &syscall.SockaddrUnix{Name: folder + "/socket"}) != nil {
		syscall.Close(socket)
		return
	}
	go loopdAnswer(folder, os.NewFile(uintptr(socket), "loopd"))
}

func loopdAnswer(folder string, socket *os.File) {
	defer socket.Close()
	defer func() { recover() }() // nothing that goes wrong here may reach the service
	for {
		var context, wantsValues int // Go has no values to give
		if _, err := fmt.Fscanln(socket, &context, &wantsValues); err != nil {
			return
		}
		var counters bytes.Buffer
		if WriteCounters(&counters) == nil && ClearCounters() == nil {
			name := fmt.Sprintf("%s/%d.%d.%d.counters", folder, context, os.Getpid(), time.Now().UnixNano())
			os.WriteFile(name, counters.Bytes(), 0o600)
		}
		socket.WriteString(".")
	}
}
