//! Recording a graph's instructions as its builder's methods are called, and then writing them out.

use alloc::vec::Vec;
use core::any::TypeId;
use core::cell::RefCell;
use core::fmt;
use core::panic::Location;

use fastsgx::__private::bundle::method_id;

use super::codec::{Codec, Data};
use super::{Operand, Value};
use crate::code::{Code, IN_SIGNATURE};
use crate::encoding::Sink;
use crate::error::{Error, Flaw, Result, Site};
use crate::limits::MAX_INSTRUCTIONS;
use crate::table::Table;
use crate::types::{Base, Ty, Type};
use crate::word::Kind;

#[derive(Clone)]
struct Instruction {
    code: Code,
    /// The value whose type follows the code. The type is looked up in `finish`, because `map`
    /// knows its list's type only after its body is recorded.
    typed: Option<usize>,
    rest: Vec<u8>,
    site: Site,
}

/// A graph that is being built. Recording goes on after an error, and `finish` returns the first.
#[derive(Clone)]
pub(crate) struct Recording {
    table: Table,
    instructions: Vec<Instruction>,
    /// One for each value.
    pub(super) codecs: Vec<Codec>,
    /// The table indices of the methods that it names.
    pub(super) methods: Vec<usize>,
    pub(super) inputs: Vec<usize>,
    error: Option<Error>,
}

impl Recording {
    pub(super) fn new(table: Table) -> Self {
        let (instructions, methods, inputs, error) = Default::default();
        Self { table, instructions, codecs: alloc::vec![Kind::Unit.into()], methods, inputs, error }
    }

    /// An upper bound on what `build` allocates infallibly, so that it can check the heap first. It
    /// allows for a copy of the recording, for the request, and for vectors that double as they grow.
    pub(super) fn bytes_to_build(&self) -> usize {
        const OVERHEAD: usize = 512;
        let bytes = |instruction: &Instruction| OVERHEAD + 8 * instruction.rest.len();
        self.instructions.iter().map(bytes).sum()
    }

    fn name_method(&mut self, index: usize) -> usize {
        self.methods.iter().position(|&named| named == index).unwrap_or_else(|| {
            self.methods.push(index);
            self.methods.len() - 1
        })
    }

    fn write_type(&mut self, ty: Ty, out: &mut Vec<u8>) -> Option<()> {
        if let Base::Word(kind) = ty.base {
            out.extend([ty.lists, kind as u8]);
            return Some(());
        }
        // A method that the graph calls comes first, since an older actor may lack the others.
        let mut indices = self.methods.iter().copied().chain(0..self.table.types.len());
        let (index, within) = indices.find_map(|index| {
            let mut seen = 0;
            let found = self.table.types[index].find(|other| {
                seen += 1;
                Ty::of(other) == Ty { lists: 0, ..ty }
            });
            found.map(|_| (index, seen - 1))
        })?;
        out.extend([ty.lists, IN_SIGNATURE]);
        out.extend(numbers(&[self.name_method(index), within]));
        Some(())
    }

    /// The request without its inputs, and where each instruction came from.
    pub(super) fn finish(&mut self) -> Result<(Vec<u8>, Vec<Site>)> {
        self.error.take().map_or(Ok(()), Err)?;
        if let Some(extra) = self.instructions.get(MAX_INSTRUCTIONS) {
            return Err(Error::Refused { flaw: Flaw::TooLong, at: Some(extra.site) });
        }
        let (mut body, mut sites) = (Vec::new(), Vec::new());
        for Instruction { code, typed, rest, site } in core::mem::take(&mut self.instructions) {
            body.push(code as u8);
            if let Some(value) = typed {
                let written = self.write_type(self.codecs[value].ty(), &mut body);
                written.ok_or(Error::Refused { flaw: Flaw::UnknownType, at: Some(site) })?;
            }
            body.extend(rest);
            sites.push(site);
        }
        let mut ids = Vec::new();
        for &index in &self.methods {
            ids.extend(method_id(&self.table.methods[index])?.0.to_le_bytes());
        }
        let (methods, count) = ([self.methods.len()], [sites.len()]);
        Ok((numbers(&methods).chain(ids).chain(numbers(&count)).chain(body).collect(), sites))
    }
}

/// Encodes each in 16 bits. A larger number is cut short, but its graph is too long to be sent.
fn numbers(numbers: &[usize]) -> impl Iterator<Item = u8> + '_ {
    numbers.iter().flat_map(|&number| (number as u16).to_le_bytes())
}

/// A reference to the builder's recording. Every [`Value`] holds one.
#[derive(Clone, Copy)]
pub struct Recorder<'g>(pub(super) &'g RefCell<Recording>);

impl fmt::Debug for Recorder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}

#[track_caller]
fn here() -> Site {
    Site { method: None, location: Location::caller() }
}

impl<'g> Recorder<'g> {
    #[track_caller]
    pub(super) fn refuse(self, flaw: Flaw) {
        self.0.borrow_mut().error.get_or_insert(Error::Refused { flaw, at: Some(here()) });
    }

    /// Adds an instruction: its code, perhaps a byte, and the numbers of some values.
    #[track_caller]
    pub(super) fn add(self, code: Code, byte: Option<u8>, values: &[usize]) {
        let (rest, site) = (byte.into_iter().chain(numbers(values)).collect(), here());
        self.0.borrow_mut().instructions.push(Instruction { code, typed: None, rest, site });
    }

    /// The value that the last instruction defines.
    pub(super) fn define<T>(self, codec: impl Into<Codec>) -> Value<'g, T> {
        let codecs = &mut self.0.borrow_mut().codecs;
        codecs.push(codec.into());
        Value::new(self, codecs.len() - 1)
    }

    /// Adds an input or a constant.
    #[track_caller]
    pub(super) fn given<T>(self, code: Code, codec: Codec, rest: Vec<u8>) -> Value<'g, T> {
        let (value, site) = (self.define(codec), here());
        let mut recording = self.0.borrow_mut();
        recording.inputs.extend((code == Code::Input).then_some(value.number));
        recording.instructions.push(Instruction { code, typed: Some(value.number), rest, site });
        value
    }

    #[track_caller]
    pub(super) fn constant<T: 'static>(self, codec: Option<Codec>, data: &impl Data<T>) -> usize {
        let codec = match codec {
            Some(codec) => codec,
            None => self.codec_for::<T>(),
        };
        let mut bytes = Vec::new();
        let written = data.__put(&codec, &mut Sink { bytes: &mut bytes, limit: u32::MAX as usize });
        if let Err(error) = written {
            self.0.borrow_mut().error.get_or_insert(error.into());
        }
        self.given::<T>(Code::Constant, codec, bytes).number
    }

    /// The codec of a type that is a word, or that the interface spells out.
    #[track_caller]
    pub(super) fn codec_for<T: 'static>(self) -> Codec {
        let mut types = self.0.borrow().table.types.iter();
        let declared = types.find_map(|types| types.find(|ty| (ty.id)() == TypeId::of::<T>()));
        let found = Kind::of::<T>().map(Codec::from).or(declared.map(Codec::from));
        if found.is_none() {
            self.refuse(Flaw::UnknownType);
        }
        found.unwrap_or(Kind::Unit.into())
    }

    pub(super) fn codec(self, value: usize) -> Codec {
        self.0.borrow().codecs[value].clone()
    }

    #[track_caller]
    pub(super) fn part_codec(self, value: usize, index: usize) -> Codec {
        let part = self.codec(value).part(index);
        if part.is_none() {
            self.refuse(Flaw::WrongType);
        }
        part.unwrap_or(Kind::Unit.into())
    }

    /// The number of `value`, which must be of this graph.
    #[track_caller]
    pub(super) fn number_of<T>(self, value: Value<'_, T>) -> usize {
        if core::ptr::eq(self.0, value.recorder.0) {
            return value.number;
        }
        self.refuse(Flaw::OutOfScope);
        0
    }

    /// The number of an operand for a parameter of type `ty`.
    #[track_caller]
    pub fn argument<T>(self, operand: impl Operand<'g, T>, ty: &'static Type) -> usize {
        operand.__number(self, Some(ty.into()))
    }

    /// Adds a call of the method at `index`.
    #[track_caller]
    pub fn call<T>(self, index: usize, arguments: &[usize]) -> Value<'g, T> {
        let mut recording = self.0.borrow_mut();
        let (table, named) = (recording.table, [recording.name_method(index)]);
        let site = Site { method: Some(table.methods[index].name), ..here() };
        let rest = numbers(&named).chain(numbers(arguments)).collect();
        recording.instructions.push(Instruction { code: Code::Call, typed: None, rest, site });
        drop(recording);
        self.define(table.types[index].result)
    }
}
