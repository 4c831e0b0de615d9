//go:build !linux

package process

import "syscall"

// childAttributes leaves the child in its parent's process group, where Ctrl-C reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }
