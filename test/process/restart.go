package process

import (
	"os/exec"
	"path/filepath"
)

// Program returns the name of the file that the process runs.
func (p *Process) Program() string { return filepath.Base(p.cmd.Path) }

// Restart kills the process, and returns another with its arguments and environment.
func (p *Process) Restart() (*Process, error) {
	p.Kill()
	cmd := exec.Command(p.cmd.Path, p.cmd.Args[1:]...)
	cmd.Env, cmd.Dir = p.cmd.Env, p.cmd.Dir
	return Start(cmd, p.logPath)
}
