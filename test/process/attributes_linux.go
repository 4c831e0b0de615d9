package process

import "syscall"

// childAttributes has the kernel kill the child with its parent. Its own process group keeps Ctrl-C from it, so that
// the parent can shut down in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
