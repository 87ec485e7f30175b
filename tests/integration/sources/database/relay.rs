//! A loopback relay in front of a database, which passes only so much of what the server sends.

use std::{
    io::{self, Read},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use url::Url;

#[derive(Clone, Copy)]
pub enum Then {
    HangUp,
    FallSilent,
}

/// The URL of `server` through a relay at `host`. It lasts as long as the tests do.
pub fn relay(server: &Url, host: &str, bytes: u64, then: Then) -> Url {
    let (listener, target) = (TcpListener::bind((host, 0)).unwrap(), server.socket_addrs(|| None).unwrap()[0]);
    let mut url = server.clone();
    url.set_host(Some(host)).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    let serve = move |client: TcpStream| {
        let server = TcpStream::connect(target).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let _ = io::copy(&mut &client, &mut &server);
                let _ = server.shutdown(Shutdown::Both);
            });
            let passed = io::copy(&mut (&server).take(bytes), &mut &client);
            if matches!(then, Then::HangUp) || passed.ok() != Some(bytes) {
                let _ = client.shutdown(Shutdown::Both);
            }
        });
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || serve(client)))));
    url
}
