//! A loopback server for tests, which answers each request with the next reply of a script.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

#[derive(Default)]
struct Script {
    replies: VecDeque<String>,
    requests: Vec<String>,
}

pub struct ScriptedServer {
    pub url: String,
    script: Arc<Mutex<Script>>,
}

/// Closes the connection after the request has arrived.
pub const NO_REPLY: String = String::new();

pub fn reply(status: u16, headers: &[&str], body: &str) -> String {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len())
}

impl ScriptedServer {
    pub fn start(replies: impl IntoIterator<Item = String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), script: Arc::default() };
        server.then(replies);
        let script = server.script.clone();
        thread::spawn(move || listener.incoming().for_each(|stream| drop(answer(stream.unwrap(), &script))));
        server
    }

    /// This server's address, in a spelling that does not count as loopback and so goes through a proxy.
    pub fn remote_url(&self) -> String {
        self.url.replace("127.0.0.1", "[::ffff:127.0.0.1]")
    }

    pub fn then(&self, replies: impl IntoIterator<Item = String>) {
        self.script.lock().unwrap().replies.extend(replies);
    }

    /// The requests so far, each with its headers and the start of its body.
    pub fn requests(&self) -> Vec<String> {
        self.script.lock().unwrap().requests.clone()
    }
}

fn answer(mut stream: TcpStream, script: &Mutex<Script>) -> io::Result<()> {
    let (mut reader, mut request) = (BufReader::new(&stream), String::new());
    while reader.read_line(&mut request)? > 2 {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    body.truncate(10_000);
    let mut script = script.lock().unwrap();
    script.requests.push(request + &String::from_utf8_lossy(&body));
    let next = script.replies.pop_front().unwrap_or_else(|| reply(400, &[], "the script has ended"));
    stream.write_all(next.as_bytes())
}
