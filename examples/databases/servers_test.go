//go:build linux

package databases

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

const (
	// patient bounds a wait that only a fault makes long.
	patient  = time.Minute
	poll     = 10 * time.Millisecond
	password = "only-for-tests"
)

// server is a database server that the tests share. The first to need it starts it.
type server struct {
	programs [2]string // one makes the data directory, and the other serves it
	args     func(dir, port string) [2][]string
	shutdown syscall.Signal // ends the sessions, and does not wait for their clients
	driver   string
	dsn      func(addr, password, database string) string
	database string

	once      sync.Once
	err       error
	dir, port string
	owner     *syscall.Credential
	cmd       *exec.Cmd
}

var postgres = &server{
	programs: [2]string{"initdb", "postgres"},
	args: func(dir, port string) [2][]string {
		return [2][]string{
			{"-D", "data", "-U", "root", "--pwfile=password", "--auth=md5", "--no-sync", "--no-locale", "-E", "UTF8"},
			{
				"-D", filepath.Join(dir, "data"), "-h", "127.0.0.1", "-p", port, "-k", "", "-F",
				"-c", "jit=off", "-c", "shared_buffers=16MB", "-c", "deadlock_timeout=20ms",
			},
		}
	},
	shutdown: syscall.SIGINT,
	driver:   "pgx",
	dsn: func(addr, password, database string) string {
		return fmt.Sprintf("postgres://root:%s@%s/%s?sslmode=disable", password, addr, database)
	},
	database: "postgres",
}

var mariadb = &server{
	programs: [2]string{"mariadb-install-db", "mariadbd"},
	args: func(dir, port string) [2][]string {
		both := func(more ...string) []string {
			return append([]string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--innodb-log-file-size=4M"}, more...)
		}
		return [2][]string{
			both("--auth-root-authentication-method=normal", "--skip-name-resolve", "--skip-test-db"),
			both("--bind-address=127.0.0.1", "--port="+port, "--socket=socket", "--skip-name-resolve",
				"--init-file="+filepath.Join(dir, "init.sql"), "--innodb-flush-log-at-trx-commit=0", "--innodb-lock-wait-timeout=1"),
		}
	},
	shutdown: syscall.SIGTERM,
	driver:   "mysql",
	dsn: func(addr, password, database string) string {
		return fmt.Sprintf("root:%s@tcp(%s)/%s", password, addr, database)
	},
	database: "bank",
}

// files are what the servers read as they are set up.
var files = map[string]string{
	"password": password,
	"init.sql": "CREATE DATABASE IF NOT EXISTS bank;\nALTER USER root@'127.0.0.1' IDENTIFIED BY '" + password + "';\n",
}

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(new(mysql.NopLogger))
	defer postgres.remove()
	defer mariadb.remove()
	m.Run()
}

// need starts s, or skips the test if its programs are missing.
func (s *server) need(t *testing.T) {
	t.Helper()
	for _, program := range s.programs {
		if _, err := exec.LookPath(program); err != nil {
			if os.Getenv("HOLDFAST_REQUIRE_SERVERS") != "" {
				t.Fatal("HOLDFAST_REQUIRE_SERVERS is set:", err)
			}
			t.Skip(program, "is not on PATH")
		}
	}
	s.once.Do(func() { s.err = s.create() })
	require.NoError(t, s.err)
}

func (s *server) addr() string { return "127.0.0.1:" + s.port }

func (s *server) create() (err error) {
	s.dir, err = os.MkdirTemp("", "holdfast-sql")
	if err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	if os.Geteuid() == 0 { // Neither server runs as root.
		s.owner, err = giveToNobody(s.dir)
		if err != nil {
			return err
		}
	}
	s.port, err = freePort()
	if err != nil {
		return err
	}
	if out, err := s.command(0).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", s.programs[0], err, out)
	}
	return s.start()
}

func (s *server) command(i int) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), s.programs[i], s.args(s.dir, s.port)[i]...)
	cmd.Dir = s.dir
	// The signal stops the server if the tests are killed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Pdeathsig: s.shutdown}
	return cmd
}

// start returns once the server answers.
func (s *server) start() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := s.command(1)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd = cmd

	db, err := sql.Open(s.driver, s.dsn(s.addr(), password, s.database))
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), patient)
	defer cancel()
	for db.PingContext(ctx) != nil {
		if ctx.Err() != nil {
			text, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s does not answer:\n%s", s.programs[1], text)
		}
		time.Sleep(poll)
	}
	return nil
}

func (s *server) stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(s.shutdown)
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

func (s *server) remove() {
	s.stop()
	_ = os.RemoveAll(s.dir)
}

func giveToNobody(dir string) (*syscall.Credential, error) {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(dir, uid, gid)
}

func listen() (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
}

func freePort() (string, error) {
	l, err := listen()
	if err != nil {
		return "", err
	}
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port), l.Close()
}
