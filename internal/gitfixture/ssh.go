package gitfixture

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// SSH is what a policy needs to reach a repository over SSH.
type SSH struct{ URL, Identity, KnownHosts string }

// NewKey returns a key, and the same in PEM form.
func NewKey(t testing.TB) (ssh.Signer, string) {
	t.Helper()
	_, key, keyErr := ed25519.GenerateKey(nil)
	signer, signerErr := ssh.NewSignerFromKey(key)
	block, blockErr := ssh.MarshalPrivateKey(key, "")
	if err := errors.Join(keyErr, signerErr, blockErr); err != nil {
		t.Fatal(err)
	}
	return signer, string(pem.EncodeToMemory(block))
}

// ServeSSH also serves the repository over SSH, to one new key.
func (l *Local) ServeSSH() SSH {
	hostKey, _ := NewKey(l.t)
	userKey, identity := NewKey(l.t)
	settings := &ssh.ServerConfig{PublicKeyCallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if conn.User() != "git" || !bytes.Equal(key.Marshal(), userKey.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	settings.AddHostKey(hostKey)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		l.t.Fatal(err)
	}
	var serving sync.WaitGroup
	l.t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { l.serveGitOverSSH(conn, settings) })
		}
	})
	address := listener.Addr().String()
	return SSH{
		URL:      "ssh://git@" + address + strings.TrimPrefix(l.URL, l.ServerURL),
		Identity: identity, KnownHosts: knownhosts.Line([]string{address}, hostKey.PublicKey()),
	}
}

// serveGitOverSSH runs the connection's one command.
func (l *Local) serveGitOverSSH(conn net.Conn, settings *ssh.ServerConfig) {
	defer conn.Close()
	server, channels, requests, err := ssh.NewServerConn(conn, settings)
	if err != nil {
		return
	}
	defer server.Wait() //nolint:errcheck // It says only how the client left.
	go ssh.DiscardRequests(requests)
	offered, ok := <-channels
	if !ok {
		return
	}
	channel, commands, err := offered.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	var exec struct{ Command string }
	request, ok := <-commands
	if !ok || ssh.Unmarshal(request.Payload, &exec) != nil || request.Reply(true, nil) != nil {
		return
	}
	service, path, _ := strings.Cut(exec.Command, " ")
	if path != "'"+strings.TrimPrefix(l.URL, l.ServerURL)+"'" || service != "git-upload-pack" && service != "git-receive-pack" {
		_, _ = io.WriteString(channel.Stderr(), "ERROR: Repository not found.\n")
		return
	}
	cmd := gitCommand(l.t, l.Bare, strings.TrimPrefix(service, "git-"), ".")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = channel, channel, channel.Stderr()
	_ = cmd.Run() // The client judges by the output.
}
