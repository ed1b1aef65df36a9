//! Noting a graph's instructions as its builder's methods are called, and then writing them out.

use alloc::vec::Vec;
use core::any::TypeId;
use core::cell::RefCell;
use core::fmt;
use core::panic::Location;

use super::codec::{Codec, Data};
use super::{Operand, Value};
use crate::code::{Code, ELSEWHERE};
use crate::encoding::Sink;
use crate::error::{Error, Flaw, Result, Site};
use crate::limits::INSTRUCTIONS;
use crate::table::Table;
use crate::types::{Base, Ty, Type};
use crate::word::Kind;

#[derive(Clone)]
struct Instruction {
    code: Code,
    /// The value whose type follows the code. That is written last, as `map` learns it late.
    typed: Option<usize>,
    rest: Vec<u8>,
    site: Site,
}

/// A graph that is being built. The first error is kept for the end, and the rest goes on harmlessly.
#[derive(Clone)]
pub(crate) struct Record {
    table: Table,
    instructions: Vec<Instruction>,
    /// One for each value.
    pub(super) codecs: Vec<Codec>,
    /// The places of the methods that it names.
    pub(super) methods: Vec<usize>,
    pub(super) inputs: Vec<usize>,
    error: Option<Error>,
}

impl Record {
    pub(super) fn new(table: Table) -> Self {
        let (instructions, methods, inputs, error) = Default::default();
        Self { table, instructions, codecs: alloc::vec![Kind::Unit.into()], methods, inputs, error }
    }

    /// More than `build` allocates in ways that cannot fail gracefully. It copies the record, makes the
    /// request twice, and each vector that grows has its old buffer and one twice as large at once.
    pub(super) fn bytes_to_build(&self) -> usize {
        const UPKEEP: usize = 512;
        let bytes = |instruction: &Instruction| UPKEEP + 8 * instruction.rest.len();
        self.instructions.iter().map(bytes).sum()
    }

    fn name_method(&mut self, place: usize) -> usize {
        self.methods.iter().position(|&named| named == place).unwrap_or_else(|| {
            self.methods.push(place);
            self.methods.len() - 1
        })
    }

    fn write_type(&mut self, ty: Ty, out: &mut Vec<u8>) -> Option<()> {
        if let Base::Word(kind) = ty.base {
            out.extend([ty.lists, kind as u8]);
            return Some(());
        }
        // A method that the graph calls comes first, since an older actor may lack the others.
        let mut places = self.methods.iter().copied().chain(0..self.table.signatures.len());
        let (place, within) = places.find_map(|place| {
            let mut seen = 0;
            let found = self.table.signatures[place].find(|other| {
                seen += 1;
                Ty::of(other) == Ty { lists: 0, ..ty }
            });
            found.map(|_| (place, seen - 1))
        })?;
        out.extend([ty.lists, ELSEWHERE]);
        out.extend(numbers(&[self.name_method(place), within]));
        Some(())
    }

    /// The request without its inputs, and where each instruction came from.
    pub(super) fn finish(&mut self) -> Result<(Vec<u8>, Vec<Site>)> {
        self.error.take().map_or(Ok(()), Err)?;
        if let Some(extra) = self.instructions.get(INSTRUCTIONS) {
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
        let ids = self.methods.iter().flat_map(|&place| self.table.methods[place].id.to_le_bytes());
        let (methods, count) = ([self.methods.len()], [sites.len()]);
        Ok((numbers(&methods).chain(ids).chain(numbers(&count)).chain(body).collect(), sites))
    }
}

/// A number that does not fit belongs to a graph that is too long, and is never sent.
fn numbers(numbers: &[usize]) -> impl Iterator<Item = u8> + '_ {
    numbers.iter().flat_map(|&number| (number as u16).to_le_bytes())
}

/// What every value of a graph has of its builder.
#[derive(Clone, Copy)]
pub struct Recorder<'g>(pub(super) &'g RefCell<Record>);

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
        let mut record = self.0.borrow_mut();
        record.inputs.extend((code == Code::Input).then_some(value.number));
        record.instructions.push(Instruction { code, typed: Some(value.number), rest, site });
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
        let mut signatures = self.0.borrow().table.signatures.iter();
        let signed = signatures.find_map(|types| types.find(|ty| (ty.id)() == TypeId::of::<T>()));
        let found = Kind::of::<T>().map(Codec::from).or(signed.map(Codec::from));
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
    pub(super) fn own<T>(self, value: Value<'_, T>) -> usize {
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

    /// Adds a call of the method at `place`.
    #[track_caller]
    pub fn call<T>(self, place: usize, arguments: &[usize]) -> Value<'g, T> {
        let mut record = self.0.borrow_mut();
        let (table, named) = (record.table, [record.name_method(place)]);
        let site = Site { method: Some(table.methods[place].name), ..here() };
        let rest = numbers(&named).chain(numbers(arguments)).collect();
        record.instructions.push(Instruction { code: Code::Call, typed: None, rest, site });
        drop(record);
        self.define(table.signatures[place].result)
    }
}
