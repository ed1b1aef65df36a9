//! What the tests need of the system.

use std::fs;
use std::net::TcpStream;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A disk on which one system call waits until this is dropped, and then fails with `ENOSYS`.
pub struct StalledDisk(OwnedFd);

impl StalledDisk {
    /// Affects this thread, and those that descend from it from now on.
    pub fn new(system_call: libc::c_long) -> Self {
        let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut steps = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, system_call as u32),
            step(libc::BPF_RET, 0, libc::SECCOMP_RET_USER_NOTIF),
            step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
        ];
        let program = libc::sock_fprog { len: 4, filter: steps.as_mut_ptr() };
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        // SAFETY: the program outlives the call, which returns a descriptor that nothing else owns.
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
            let fd = libc::syscall(libc::SYS_seccomp, mode, flags, &program);
            assert!(fd >= 0, "{}", std::io::Error::last_os_error());
            Self(OwnedFd::from_raw_fd(fd as i32))
        }
    }

    pub fn has_a_waiter(&self) -> bool {
        let mut fd = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: that is one `pollfd`.
        unsafe { libc::poll(&mut fd, 1, 0) == 1 }
    }
}

pub fn make_fifo(path: &Path) {
    let path = std::ffi::CString::new(path.as_os_str().as_bytes()).unwrap();
    // SAFETY: the path ends with a zero.
    assert_eq!(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }, 0);
}

pub fn allow_many_descriptors() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both take one `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit), 0);
        limit.rlim_cur = limit.rlim_max;
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
    }
}

pub fn send_urgent(stream: &TcpStream) {
    // SAFETY: that is one byte.
    let sent = unsafe { libc::send(stream.as_raw_fd(), b"!".as_ptr().cast(), 1, libc::MSG_OOB) };
    assert_eq!(sent, 1);
}

/// `TCP_NODELAY` of this process's socket that is connected to `other_end`.
pub fn has_nodelay(other_end: &TcpStream) -> bool {
    let ends = (other_end.peer_addr().ok(), other_end.local_addr().ok());
    let numbers = fs::read_dir("/proc/self/fd").unwrap();
    let mut numbers = numbers.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let found = numbers.find_map(|fd| {
        // SAFETY: it is only asked about, and never closed. One that is no socket gives errors.
        let socket = std::mem::ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(fd) });
        ((socket.local_addr().ok(), socket.peer_addr().ok()) == ends).then(|| socket.nodelay())
    });
    found.unwrap().unwrap()
}

/// The time on a CPU and the turns of each thread whose name starts with `prefix`.
pub fn run_times(prefix: &str) -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    let is_named = |task: &Path| {
        fs::read_to_string(task.join("comm")).is_ok_and(|name| name.starts_with(prefix))
    };
    let named = tasks.filter(|task| is_named(task));
    named.filter_map(|task| fs::read_to_string(task.join("schedstat")).ok()).collect()
}
