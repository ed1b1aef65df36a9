//! From the bytes of a request, which the host may have forged, to a machine that is ready to run.
//!
//! One pass checks the size, the depth, every reference and every type, and the caller's right to
//! each method. The builder runs the same pass, so that a flaw is found when the graph is built.

mod operations;

use alloc::vec::Vec;

use fastsgx::__private::codegen::Method;
use fastsgx::__private::extension::heap;

use super::values::{Role, Slot, Values};
use super::{Machine, Op};
use crate::code::{Code, IN_SIGNATURE};
use crate::encoding::UNCHECKED_BYTES;
use crate::error::Flaw::{self, Malformed, OutOfScope, WrongType};
use crate::error::Reason;
use crate::limits::{MAX_DEPTH, MAX_INSTRUCTIONS};
use crate::table::{Access, Table};
use crate::types::{Base, MethodTypes, Ty};
use crate::word::Kind;
use crate::Limits;

/// The target of a jump whose block has yet to end.
const UNRESOLVED: u16 = u16::MAX;

/// What the request's sender may do.
#[derive(Clone, Copy)]
pub(crate) struct Permissions {
    pub(crate) access: Access,
    pub(crate) attested: bool,
    pub(crate) limits: Limits,
}

/// Why no machine was made.
pub(crate) enum Refusal {
    /// With the instruction's number, or `u16::MAX` for a flaw of the graph as a whole.
    Flawed(Flaw, u16),
    Failed(fastsgx::Error),
}

impl From<Flaw> for Refusal {
    fn from(flaw: Flaw) -> Self {
        Self::Flawed(flaw, u16::MAX)
    }
}

#[derive(Clone, Copy)]
struct Block {
    code: Code,
    /// Its first operation, and its first value.
    op: usize,
    slot: usize,
}

struct Checker<'a> {
    rest: &'a [u8],
    len: usize,
    ids: &'a [u8],
    table: Table,
    permissions: Permissions,
    ops: Vec<(Op, u16)>,
    values: Values,
    blocks: Vec<Block>,
    inputs: usize,
}

/// Checks a graph that has no inputs yet, as the builder has it.
pub(crate) fn validate(
    graph: &[u8],
    table: Table,
    permissions: Permissions,
) -> Result<(), Refusal> {
    let mut checker = Checker::new(graph, table, permissions);
    checker.instructions()?;
    checker.rest.is_empty().then_some(()).ok_or(Malformed.into())
}

/// Checks a whole request, which is a graph followed by its inputs.
pub(crate) fn check(
    request: Vec<u8>,
    table: Table,
    permissions: Permissions,
) -> Result<Machine, Refusal> {
    let mut checker = Checker::new(&request, table, permissions);
    checker.instructions()?;
    checker.load_inputs()?;
    let Checker { rest: [], ops, values, .. } = checker else { return Err(Malformed.into()) };
    let (reply, next, current, argument, result) = Default::default();
    let next_yield = values.steps.saturating_sub(super::STEPS_PER_YIELD);
    Ok(Machine { request, ops, values, reply, next, current, next_yield, argument, result })
}

impl<'a> Checker<'a> {
    #[inline]
    fn new(request: &'a [u8], table: Table, permissions: Permissions) -> Self {
        Self {
            rest: request,
            len: request.len(),
            ids: &[],
            table,
            permissions,
            ops: Vec::new(),
            values: Values::new(permissions.limits),
            blocks: Vec::new(),
            inputs: 0,
        }
    }

    fn instructions(&mut self) -> Result<(), Refusal> {
        let methods = self.number()?;
        self.ids = self.bytes(8 * usize::from(methods))?;
        let count = self.number()?;
        if usize::from(count) > MAX_INSTRUCTIONS {
            return Err(Flaw::TooLong.into());
        }
        // An instruction makes one value at most, and one operation unless it ends a branch.
        let bound = usize::from(count).min(self.rest.len());
        let reserved = self
            .ops
            .try_reserve_exact(2 * bound)
            .and(self.values.slots.try_reserve_exact(bound + 1));
        // Together the two vectors take under 128 bytes for each instruction.
        if reserved.is_err() || (128 * bound >= UNCHECKED_BYTES && !heap::has_room(0)) {
            return Err(Refusal::Failed(fastsgx::Error::OutOfMemory));
        }
        self.define(Kind::Unit.into(), Role::Given);
        for number in 0..count {
            self.instruction(number).map_err(|refusal| match refusal {
                Refusal::Flawed(flaw, _) => Refusal::Flawed(flaw, number),
                failed => failed,
            })?;
        }
        self.blocks.is_empty().then_some(()).ok_or(Malformed.into())
    }

    fn load_inputs(&mut self) -> Result<(), Refusal> {
        for number in 0..self.values.slots.len() {
            if self.inputs != 0 && core::mem::take(&mut self.values.slots[number].runs) != 0 {
                self.load(number as u16)?;
                self.inputs -= 1;
            }
        }
        Ok(())
    }

    /// Gives a value the bytes that come next.
    fn load(&mut self, to: u16) -> Result<(), Refusal> {
        let ty = self.values.slot(to).map_err(|_| Malformed)?.ty;
        let bytes = self.bytes(ty.measure(self.rest).ok_or(Malformed)?)?;
        self.values.load(to, bytes).map_err(|reason| match reason {
            Reason::Failed(error) => Refusal::Failed(error),
            _ => Malformed.into(),
        })
    }

    #[inline(always)]
    fn instruction(&mut self, number: u16) -> Result<(), Refusal> {
        let op = match Code::from_number(self.byte()?).ok_or(Malformed)? {
            Code::Call => Some(self.call()?),
            Code::Input => {
                let ty = self.ty()?;
                let input = self.define(ty, Role::Given);
                // `runs` is otherwise unused for an input, so it marks those still to be loaded.
                (self.values.slots[usize::from(input)].runs, self.inputs) = (1, self.inputs + 1);
                None
            }
            Code::Constant => {
                let ty = self.ty()?;
                let constant = self.define(ty, Role::Given);
                self.load(constant).map(|()| None)?
            }
            Code::Output if self.blocks.is_empty() => Some(Op::Output { from: self.value()?.0 }),
            Code::If | Code::Loop if self.blocks.try_reserve(1).is_err() => {
                return Err(Refusal::Failed(fastsgx::Error::OutOfMemory))
            }
            code @ (Code::If
            | Code::Else
            | Code::EndIf
            | Code::Loop
            | Code::While
            | Code::Next
            | Code::EndLoop) => self.control(code, number).map(|()| None)?,
            code => self.operation(code)?,
        };
        op.into_iter().for_each(|op| self.ops.push((op, number)));
        Ok(())
    }

    #[inline(always)]
    fn call(&mut self) -> Result<Op, Flaw> {
        let (index, method, signature) = self.method()?;
        if method.attested && !self.permissions.attested {
            return Err(Flaw::NotAttested);
        } else if method.exclusive && self.permissions.access == Access::Shared {
            return Err(Malformed);
        }
        let arguments = (self.len - self.rest.len()) as u32;
        for &parameter in signature.arguments {
            self.value_of(Ty::of(parameter))?;
        }
        let to = self.define(Ty::of(signature.result), Role::Plain);
        Ok(Op::Call { index: index.try_into().map_err(|_| Flaw::UnknownMethod)?, arguments, to })
    }

    #[inline(always)]
    fn bytes(&mut self, len: usize) -> Result<&'a [u8], Flaw> {
        let taken = self.rest.get(..len).ok_or(Malformed)?;
        self.rest = &self.rest[len..];
        Ok(taken)
    }

    #[inline(always)]
    fn byte(&mut self) -> Result<u8, Flaw> {
        Ok(self.bytes(1)?[0])
    }

    #[inline(always)]
    fn number(&mut self) -> Result<u16, Flaw> {
        self.bytes(2).map(|bytes| u16::from_le_bytes([bytes[0], bytes[1]]))
    }

    #[inline(always)]
    fn method(&mut self) -> Result<(usize, &'static Method, &'static MethodTypes), Flaw> {
        let start = 8 * usize::from(self.number()?);
        let id = self.ids.get(start..).and_then(|ids| Kind::U64.read(ids)).ok_or(Malformed)?;
        self.table.find(id).ok_or(Flaw::UnknownMethod)
    }

    fn ty(&mut self) -> Result<Ty, Flaw> {
        let (lists, kind) = (self.byte()?, self.byte()?);
        if usize::from(lists) > MAX_DEPTH {
            return Err(Flaw::TooDeep);
        } else if kind != IN_SIGNATURE {
            return Ok(Ty {
                base: Base::Word(*Kind::ALL.get(usize::from(kind)).ok_or(Malformed)?),
                lists,
            });
        }
        let (signature, mut before) = (self.method()?.2, 0..self.number()?);
        let found = signature.find(|_| before.next().is_none()).ok_or(Flaw::UnknownType)?;
        Ok(Ty { lists, ..Ty::of(found) })
    }

    #[inline(always)]
    fn define(&mut self, ty: Ty, role: Role) -> u16 {
        self.values.slots.push(Slot { word: 0, bytes: Vec::new(), ty, role, runs: 0 });
        (self.values.slots.len() - 1) as u16
    }

    /// The value that is named next, if its role is `wanted`.
    #[inline(always)]
    fn named(&mut self, wanted: impl FnOnce(Role) -> bool) -> Result<(u16, &mut Slot), Flaw> {
        let number = self.number()?;
        let slot = self.values.slots.get_mut(usize::from(number));
        Ok((number, slot.filter(|slot| wanted(slot.role)).ok_or(OutOfScope)?))
    }

    #[inline(always)]
    fn value(&mut self) -> Result<(u16, Ty), Flaw> {
        let readable = |role| matches!(role, Role::Plain | Role::Given | Role::Variable);
        self.named(readable).map(|(number, slot)| (number, slot.ty))
    }

    #[inline(always)]
    fn value_of(&mut self, wanted: Ty) -> Result<u16, Flaw> {
        self.value().and_then(|(number, ty)| (ty == wanted).then_some(number).ok_or(WrongType))
    }
}
