//! Credentials and TLS.

use std::fs;

use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa};
use serde_json::{Value, json};

use crate::fleet::{self, command};
use crate::nats::Nats;
use crate::outage::run_in;
use crate::rig::Server;
use crate::support::{on_device, warpbox};

const SECRET: &str = "hush/42@x";

/// A new node with these flags gets in, and can make a change.
#[track_caller]
fn joins(urls: &str, flags: &str) -> Server {
    let server = Server::launch(
        command(urls, flags).env("WARPBOX_LOG", "trace,cranelift=off,wasmtime=off"),
        fleet::folder(),
    );
    server.operator().new_key(json!({"role": "monitor"}));
    assert!(!server.log().contains("hush"), "{}", server.log());
    server
}

#[track_caller]
fn is_refused(urls: &str, flags: &str, code: &str, words: &str) {
    let ran = run_in(&fleet::folder(), command(urls, flags).args("--listen 0")).fails(code, words);
    assert!(!ran.err.contains("hush"), "{ran:?}");
}

/// Saves it as Notepad would, and returns its path.
fn save(nats: &Nats, name: &str, text: &str) -> String {
    let path = nats.folder.path().join(name);
    fs::write(&path, format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"))).unwrap();
    path.display().to_string()
}

#[test]
fn a_password_or_a_token_lets_a_node_in_and_is_never_shown() {
    let nats = Nats::start(1, &format!("authorization {{ user: wendy, password: \"{SECRET}\" }}"));
    let urls = nats.urls();
    let right = save(&nats, "right", SECRET);
    let wrong = save(&nats, "wrong", "hush-not");
    joins(&urls, &format!("--cluster-user wendy --cluster-password-file {right}"));
    joins(&urls.replace("//", "//wendy:hush%2F42%40x@"), "");
    is_refused(&urls, "", "access-denied", "--cluster-password-file");
    is_refused(
        &urls,
        &format!("--cluster-user wendy --cluster-password-file {wrong}"),
        "access-denied",
        "authorization",
    );
    is_refused(&urls.replace("//", "//wendy:hush@"), "", "access-denied", "127.0.0.1");
    is_refused(&urls.replace("nats://", "http://wendy:hush@"), "", "invalid-argument", "URL number 1");
    is_refused(&urls, "--cluster-user wendy", "invalid-argument", "give both");
    is_refused(
        &urls.replace("//", "//hush@"),
        &format!("--cluster-token-file {right}"),
        "invalid-argument",
        "in one way",
    );
    is_refused(&urls, &format!("--cluster-credentials-file {right}"), "invalid-argument", ".creds");
    assert_eq!(warpbox("serve app.wasm --cluster").arg(&urls).run().status, Some(2));

    let nats = Nats::start(1, &format!("authorization {{ token: \"{SECRET}\" }}"));
    joins(&nats.urls(), &format!("--cluster-token-file {right}"));
    is_refused(
        &nats.urls(),
        &format!("--cluster-token-file {wrong}"),
        "access-denied",
        "--cluster-token-file",
    );
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, claims: Value) -> String {
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "name": "test", "nats": claims});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".");
    format!("{signed}.{}", BASE64URL_NOPAD.encode(&issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_or_a_seed_lets_a_node_in() {
    let operator = KeyPair::new_operator();
    let system = KeyPair::new_account();
    let account = KeyPair::new_account();
    let user = KeyPair::new_user();
    let limits =
        json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": -1, "streams": -1});
    let nats = Nats::start(
        1,
        &format!(
            "operator: {}\nsystem_account: {system}\nresolver: MEMORY\nresolver_preload {{\n{system}: {}\n{}: {}\n}}",
            jwt(&operator, &operator, json!({"type": "operator", "version": 2})),
            jwt(&operator, &system, json!({"type": "account", "version": 2})),
            account.public_key(),
            jwt(&operator, &account, json!({"type": "account", "version": 2, "limits": limits})),
            system = system.public_key(),
        ),
    );
    let credentials = |name: &str, signer: &KeyPair| {
        let token = jwt(
            &account,
            &user,
            json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1}),
        );
        let text = format!(
            "-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n\
             -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------",
            signer.seed().unwrap()
        );
        format!("--cluster-credentials-file {}", save(&nats, name, &text))
    };
    assert!(!joins(&nats.urls(), &credentials("right", &user)).log().contains(&user.seed().unwrap()));
    is_refused(
        &nats.urls(),
        &credentials("wrong", &KeyPair::new_user()),
        "access-denied",
        "--cluster-credentials-file",
    );

    let nats = Nats::start(1, &format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public_key()));
    joins(
        &nats.urls(),
        &format!(
            "--cluster-credentials-file {}",
            save(&nats, "seed", &format!("{}\n{}", user.seed().unwrap(), user.public_key()))
        ),
    );
}

#[test]
fn tls_checks_both_ends_against_a_private_authority() {
    let folder = fleet::folder();
    let path = |name: &str| folder.path().join(name).display().to_string();
    for authority in ["ca", "other"] {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, authority);
        let issuer = CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &issuer).unwrap();
        for (ending, text) in
            [(".pem", issuer.pem()), ("-leaf.pem", leaf.pem()), ("-leaf.key", key.serialize_pem())]
        {
            fs::write(path(&format!("{authority}{ending}")), text).unwrap();
        }
    }
    let [ca, certificate, key] = ["ca.pem", "ca-leaf.pem", "ca-leaf.key"].map(path);
    let nats = Nats::start(
        1,
        &format!(
            "tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true, timeout: 30 }}"
        ),
    );
    let flags = |trusted: &str, shown: &str| {
        let [ca, certificate, key] =
            [format!("{trusted}.pem"), format!("{shown}-leaf.pem"), format!("{shown}-leaf.key")]
                .map(|name| path(&name));
        format!("--cluster-ca-file {ca} --cluster-certificate {certificate} --cluster-key {key}")
    };
    let urls = nats.urls().replace("nats://", "tls://");
    is_refused(&urls, "", "access-denied", "--cluster-ca-file");
    is_refused(&urls, &flags("other", "ca"), "access-denied", "certificate");
    is_refused(&urls, &flags("ca", "other"), "access-denied", "--cluster-certificate");
    is_refused(&urls, &format!("--cluster-ca-file {key}"), "invalid-argument", "BEGIN CERTIFICATE");
    // A node that was told to use TLS does not go on without it.
    let plain = Nats::start(1, "");
    is_refused(&plain.urls(), &flags("ca", "ca"), "access-denied", "uses TLS");

    let config = format!(
        "[cluster]\nservers = ['{urls}']\nnode-name = 'n7'\nca-file = '{}'\ncertificate = 'ca-leaf.pem'\nkey = 'ca-leaf.key'",
        save(&nats, "ca.pem", &fs::read_to_string(&ca).unwrap())
    );
    fs::write(path("warpbox.toml"), config).unwrap();
    let _worker = Server::launch(on_device("serve --config warpbox.toml --limit spares=0"), folder.clone());
    let gateway = Server::launch(command(&urls, &flags("ca", "ca")).arg("--gateway"), fleet::folder());
    assert_eq!(fleet::runner(&gateway.operator().tenant("acme", json!({})).call("hello")), 7);
}
