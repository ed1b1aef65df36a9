//! An ordinary certificate authority, which `openssl` runs in a temporary folder.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

pub const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
pub const P384: &str = "ec -pkeyopt ec_paramgen_curve:P-384";
pub const RSA: &str = "rsa:2048";

pub struct Authority(pub TempDir);

impl Authority {
    /// Its key is of this kind.
    pub fn new(key: &str) -> Self {
        let authority = Self(TempDir::new().unwrap());
        authority.run(&format!(
            "req -x509 -newkey {key} -nodes -keyout ca.key -out ca.pem -subj /CN=root -days 36500"
        ));
        authority
    }

    pub fn openssl(&self, arguments: &str) -> Command {
        let mut command = Command::new("openssl");
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    fn run(&self, arguments: &str) {
        let output = self.openssl(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    /// Makes `NAME.key` and `NAME.pem`. `signing` has further options for the signature.
    pub fn issue(&self, name: &str, key: &str, signing: &str) {
        let names = format!("-subj /CN={name} -addext subjectAltName=DNS:{name}");
        self.run(&format!("req -newkey {key} -nodes -keyout {name}.key -out {name}.csr {names}"));
        self.sign(name, &self.read(&format!("{name}.csr")), signing);
    }

    /// Checks the signature of `request`, makes `NAME.pem`, and returns that.
    pub fn sign(&self, name: &str, request: &str, signing: &str) -> String {
        fs::write(self.0.path().join("request.pem"), request).unwrap();
        let signer = "-CA ca.pem -CAkey ca.key -days 36500 -copy_extensions copy";
        self.run(&format!("x509 -req -in request.pem {signer} -out {name}.pem {signing}"));
        self.read(&format!("{name}.pem"))
    }
}
