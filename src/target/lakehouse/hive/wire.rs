//! HiveServer2's binary transport: Thrift calls in the frames of SASL PLAIN.

use std::io::{self, Cursor, Read, Write};

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol, TType,
};

const START: u8 = 1;
const GO_ON: u8 = 2;
const COMPLETE: u8 = 5;
/// Beyond these, the server speaks something else.
const LONGEST_FRAME: u32 = 256 << 20;
const DEEPEST: usize = 32;
pub const FOREIGN: &str = "its answer is not HiveServer2's";

#[derive(Clone)]
pub enum Value {
    Flag(bool),
    Int(i32),
    Long(i64),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    /// Each field after its number.
    Struct(Vec<(i16, Value)>),
    /// Missing, or of a kind that no call here needs.
    Nothing,
}

impl Value {
    pub fn field(&self, number: i16) -> &Self {
        let Self::Struct(fields) = self else { return &Self::Nothing };
        fields.iter().find(|(own, _)| *own == number).map_or(&Self::Nothing, |(_, value)| value)
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn text(&self) -> String {
        if let Self::Bytes(bytes) = self { String::from_utf8_lossy(bytes).into_owned() } else { String::new() }
    }
}

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Wire {
    stream: Box<dyn Stream>,
    frame: Cursor<Vec<u8>>,
}

impl Wire {
    /// The inner `Err` is why the server has refused the user.
    pub fn sign_in(stream: Box<dyn Stream>, user: &str, password: &str) -> io::Result<Result<Self, String>> {
        let mut wire = Self { stream, frame: Cursor::default() };
        wire.send(&[START], b"PLAIN")?;
        wire.send(&[GO_ON], format!("\0{user}\0{password}").as_bytes())?;
        let mut status = [0];
        wire.stream.read_exact(&mut status)?;
        let said = wire.receive()?;
        Ok(if status == [COMPLETE] { Ok(wire) } else { Err(String::from_utf8_lossy(&said).into_owned()) })
    }

    /// Each of the service's methods takes one struct and gives one.
    pub fn call(&mut self, method: &str, request: Vec<(i16, Value)>) -> thrift::Result<Value> {
        let mut message = Vec::new();
        let mut output = TBinaryOutputProtocol::new(&mut message, true);
        output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
        write(&mut output, &Value::Struct(vec![(1, Value::Struct(request))]))?;
        self.send(&[], &message)?;
        let mut input = TBinaryInputProtocol::new(self, true);
        if input.read_message_begin()?.message_type == TMessageType::Exception {
            return Err(thrift::Error::read_application_error_from_in_protocol(&mut input)?.into());
        }
        Ok(read(&mut input, TType::Struct, 0)?.field(0).clone())
    }

    fn send(&mut self, status: &[u8], content: &[u8]) -> io::Result<()> {
        self.stream.write_all(&[status, &(content.len() as u32).to_be_bytes(), content].concat())?;
        self.stream.flush()
    }

    fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let length = Some(u32::from_be_bytes(length)).filter(|length| *length <= LONGEST_FRAME);
        let mut content = vec![0; length.ok_or_else(|| io::Error::other(FOREIGN))? as usize];
        self.stream.read_exact(&mut content).map(|()| content)
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.position() >= self.frame.get_ref().len() as u64 && !buffer.is_empty() {
            self.frame = Cursor::new(self.receive()?);
        }
        self.frame.read(buffer)
    }
}

fn write(output: &mut dyn TOutputProtocol, value: &Value) -> thrift::Result<()> {
    let fields = match value {
        Value::Flag(flag) => return output.write_bool(*flag),
        Value::Int(number) => return output.write_i32(*number),
        Value::Long(number) => return output.write_i64(*number),
        Value::Bytes(bytes) => return output.write_bytes(bytes),
        Value::Struct(fields) => fields,
        Value::List(_) | Value::Nothing => return Ok(()),
    };
    for (number, value) in fields {
        let kind = match value {
            Value::Flag(_) => TType::Bool,
            Value::Int(_) => TType::I32,
            Value::Long(_) => TType::I64,
            Value::Bytes(_) => TType::String,
            Value::Struct(_) => TType::Struct,
            Value::List(_) | Value::Nothing => continue,
        };
        output.write_field_begin(&TFieldIdentifier { name: None, field_type: kind, id: Some(*number) })?;
        write(output, value)?;
    }
    output.write_field_stop()
}

fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Value> {
    if depth > DEEPEST {
        return Err(io::Error::other(FOREIGN).into());
    }
    Ok(match kind {
        TType::Bool => Value::Flag(input.read_bool()?),
        TType::I32 => Value::Int(input.read_i32()?),
        TType::String => Value::Bytes(input.read_bytes()?),
        TType::List => {
            let list = input.read_list_begin()?;
            Value::List((0..list.size).map(|_| read(input, list.element_type, depth + 1)).collect::<Result<_, _>>()?)
        }
        TType::Struct => {
            let mut fields = Vec::new();
            loop {
                match input.read_field_begin()? {
                    TFieldIdentifier { field_type: TType::Stop, .. } => break Value::Struct(fields),
                    field => fields.push((field.id.unwrap_or_default(), read(input, field.field_type, depth + 1)?)),
                }
            }
        }
        other => input.skip(other).map(|()| Value::Nothing)?,
    })
}
