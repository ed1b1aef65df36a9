//! Telling instructions from the data that assembly keeps among them.
//!
//! Every byte is read as code, whether or not anything is seen to reach it, with two exceptions:
//! what a symbol marks as data, and a line of text after an instruction that does not run on. Those
//! too are read once code jumps to them or runs into them. So is the middle of an instruction.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::code::{Kind, Piece};
use super::refused;

/// The fewest characters that count as text. A function's pushes spell a dozen.
const MIN_TEXT_LEN: usize = 16;

/// Fills in what each piece holds and refers to. The pieces are in order, and `contents` has the
/// bytes of each. `pointers` maps each place that holds an address to that address, and `stored`
/// has the addresses in the program's own data.
pub fn decode(
    pieces: &mut [Piece<'_>],
    contents: &[&[u8]],
    pointers: &BTreeMap<u64, u64>,
    stored: &[u64],
) {
    let mut reader = Reader {
        pieces,
        contents,
        pointers,
        decoded: BTreeSet::new(),
        texts: BTreeMap::new(),
        entries: Vec::new(),
        taken: stored.to_vec(),
    };
    for index in 0..contents.len() {
        reader.sweep(index);
    }
    // Text whose address is taken may be called through it.
    while let Some(address) = reader.entries.pop().or_else(|| reader.next_taken_text()) {
        reader.follow(address);
    }
}

struct Reader<'r, 'a> {
    pieces: &'r mut [Piece<'a>],
    contents: &'r [&'r [u8]],
    pointers: &'r BTreeMap<u64, u64>,
    /// Where each instruction that has been judged starts.
    decoded: BTreeSet<u64>,
    /// The start and the end of each text that was passed over, with the padding before it.
    texts: BTreeMap<u64, u64>,
    /// The addresses that code jumps to or runs into.
    entries: Vec<u64>,
    /// The addresses that code takes or data holds.
    taken: Vec<u64>,
}

impl<'r> Reader<'r, '_> {
    /// Reads a piece from its start to its end.
    fn sweep(&mut self, index: usize) {
        let Piece { start: mut address, end, kind, .. } = self.pieces[index];
        if kind == Kind::Data {
            return;
        }
        let mut runs_on = kind == Kind::Function;
        while address < end {
            let rest = self.rest(index, address);
            let text = if runs_on { None } else { text_len(rest) };
            let padding = if runs_on { 0 } else { padding_len(rest) };
            if let Some(len) = text {
                self.texts.insert(address, address + len as u64);
                address += len as u64;
            } else if padding > 0 {
                address += padding as u64;
            } else {
                let instruction = self.judge(index, address);
                (address, runs_on) = (instruction.next_ip(), continues(&instruction));
            }
        }
        if runs_on {
            self.enter(index, address);
        }
    }

    /// Reads from `address` for as long as the CPU would run straight on.
    fn follow(&mut self, mut address: u64) {
        while let Some(index) = self.piece_at(address).filter(|_| !self.decoded.contains(&address))
        {
            let instruction = self.judge(index, address);
            if !continues(&instruction) {
                return;
            }
            address = instruction.next_ip();
        }
    }

    /// Decodes one instruction, and notes what it is and what it refers to.
    fn judge(&mut self, index: usize, address: u64) -> Instruction {
        let instruction =
            Decoder::with_ip(64, self.rest(index, address), address, DecoderOptions::NONE).decode();
        self.decoded.insert(address);
        if let Some(refused) = refused::judge(&instruction) {
            let piece = &mut self.pieces[index];
            piece.refused.insert(refused);
            piece.refused_until = piece.refused_until.max(instruction.next_ip());
        }
        let target = if instruction.op0_kind() == OpKind::NearBranch64 {
            self.enter(index, instruction.near_branch64());
            instruction.near_branch64()
        } else if instruction.memory_base() == Register::RIP {
            let address = instruction.memory_displacement64();
            let pointer = self.pointers.get(&address).copied();
            match instruction.mnemonic() {
                Mnemonic::Call | Mnemonic::Jmp => {
                    pointer.into_iter().for_each(|to| self.enter(index, to))
                }
                Mnemonic::Lea => self.taken.push(address),
                _ => self.taken.extend(pointer),
            }
            pointer.unwrap_or(address)
        } else {
            return instruction;
        };
        if !self.pieces[index].holds(&target) {
            self.pieces[index].targets.push(target);
        }
        instruction
    }

    /// Notes that the piece at index `from` goes on at `address`.
    fn enter(&mut self, from: usize, address: u64) {
        let is_function = |index: usize| self.pieces[index].kind == Kind::Function;
        // A table that nothing marks as data reads as jumps into the middle of its neighbours.
        if is_function(from) || !self.piece_at(address).is_some_and(is_function) {
            self.entries.push(address);
        }
    }

    fn next_taken_text(&mut self) -> Option<u64> {
        let is_text = |address: &u64| {
            self.texts.range(..=address).next_back().is_some_and(|(_, end)| address < end)
        };
        std::iter::from_fn(|| self.taken.pop()).find(is_text)
    }

    fn piece_at(&self, address: u64) -> Option<usize> {
        let index = self.pieces.partition_point(|piece| piece.end <= address);
        self.pieces.get(index)?.holds(&address).then_some(index)
    }

    /// The bytes of a piece from `address` on.
    fn rest(&self, index: usize, address: u64) -> &'r [u8] {
        &self.contents[index][(address - self.pieces[index].start) as usize..]
    }
}

/// Whether the CPU may go on to the next instruction.
fn continues(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    !matches!(instruction.mnemonic(), Ret | Jmp | Ud2 | Int3 | Hlt | INVALID)
}

/// The length of the text that `bytes` start with, with the padding before it and its closing zero.
/// Of the refused instructions, text can spell only `INS` and `OUTS`.
fn text_len(bytes: &[u8]) -> Option<usize> {
    let start = padding_len(bytes);
    let is_printable = |byte: &&u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let len = bytes[start..].iter().take_while(is_printable).count();
    (len >= MIN_TEXT_LEN && bytes.get(start + len) == Some(&0)).then_some(start + len + 1)
}

/// The length of the `NOP`s and `INT3`s that `bytes` start with.
fn padding_len(bytes: &[u8]) -> usize {
    let instructions = Decoder::new(64, bytes, DecoderOptions::NONE).into_iter();
    let padding =
        instructions.take_while(|it| matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Int3));
    padding.map(|instruction| instruction.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use Kind::{Data, Function, Unknown};

    /// It holds `l`, `m`, `n` and `o`, which are `INS` and `OUTS`.
    const TEXT: &[u8] = b"nnnn long multiplication, by <someone>\0";
    const RET: &[u8] = &[0xc3];
    const NOPS: &[u8] = &[0x66, 0x90, 0x90];
    const CPUID: &[u8] = &[0x0f, 0xa2];

    /// The names of the refused instructions in pieces that lie end to end from address 0.
    fn found(layout: &[(Kind, &[&[u8]])], stored: &[u64]) -> Vec<String> {
        let contents = Vec::from_iter(layout.iter().map(|(_, parts)| parts.concat()));
        let mut pieces: Vec<Piece<'_>> = Vec::new();
        for ((kind, _), bytes) in layout.iter().zip(&contents) {
            let start = pieces.last().map_or(0, |piece| piece.end);
            pieces.push(Piece::new(("", start), start..start + bytes.len() as u64, *kind));
        }
        decode(
            &mut pieces,
            &Vec::from_iter(contents.iter().map(Vec::as_slice)),
            &BTreeMap::new(),
            stored,
        );
        pieces.into_iter().flat_map(|piece| piece.refused).map(|refused| refused.name).collect()
    }

    #[test]
    fn text_and_data_that_nothing_runs_are_not_code() {
        let none: [&str; 0] = [];
        assert_eq!(found(&[(Function, &[RET]), (Unknown, &[NOPS, TEXT, NOPS, TEXT])], &[]), none);
        assert_eq!(found(&[(Function, &[RET, TEXT, RET])], &[]), none);
        assert_eq!(found(&[(Function, &[RET]), (Unknown, &[NOPS]), (Data, &[CPUID])], &[4]), none);
    }

    #[test]
    fn code_beside_text_is_read_though_nothing_is_seen_to_reach_it() {
        assert_eq!(found(&[(Function, &[RET]), (Unknown, &[TEXT, CPUID])], &[]), ["CPUID"]);
        assert_eq!(found(&[(Unknown, &[CPUID, RET, TEXT])], &[]), ["CPUID"]);
        assert_eq!(found(&[(Function, &[RET]), (Unknown, &[b"n\0"])], &[]), ["OUTSB"]);
    }

    #[test]
    fn text_is_code_once_it_is_jumped_to_or_run_into_or_its_address_is_taken() {
        let (jump, add): (&[u8], &[u8]) = (&[0xeb, 0], &[0x01, 0xc0]);
        let take: &[u8] = &[0x48, 0x8d, 0x05, 1, 0, 0, 0, 0xc3];
        for (before, stored) in [(jump, None), (add, None), (take, None), (RET, Some(5))] {
            let names =
                found(&[(Function, &[before]), (Unknown, &[NOPS, TEXT])], stored.as_slice());
            assert!(names.contains(&"OUTSB".into()), "{before:x?}");
        }
    }

    #[test]
    fn neither_a_data_symbol_nor_a_longer_instruction_hides_one_that_runs() {
        assert_eq!(found(&[(Function, &[&[0xeb, 0]]), (Data, &[CPUID])], &[]), ["CPUID"]);
        assert_eq!(
            found(&[(Function, &[NOPS]), (Unknown, &[NOPS]), (Data, &[CPUID])], &[]),
            ["CPUID"]
        );
        // A jump over one byte, which would make the next four the operand of a `MOV`.
        assert_eq!(found(&[(Function, &[&[0xeb, 1, 0xb8], CPUID, RET, RET])], &[]), ["CPUID"]);
    }
}
