//! The instructions that are illegal inside an enclave.
//!
//! `VERW` and `INT3` are not among them: the SDK runs the first, and the second pads functions.

use iced_x86::{Code, Instruction, Mnemonic};

const PROBE: &str =
    "To avoid CPUID, choose CPU features at compile time: use the crate's portable \
     back end (by one of its features, or by the `cfg` setting), or replace the crate.";
const CLOCK: &str =
    "An enclave has no clock or counter of its own; have the host send the time in a message.";
const SYSTEM: &str =
    "An enclave cannot call the OS; have the host do that work, and send the result in a message.";
const OTHER: &str = "Remove the assembly that holds the instruction, or the crate that brings it.";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refused {
    pub name: String,
    pub remedy: &'static str,
}

pub fn judge(instruction: &Instruction) -> Option<Refused> {
    use Mnemonic::*;
    let (prefix, remedy) = match instruction.mnemonic() {
        Cpuid => ("", PROBE),
        // SGX2 allows the first two, but an image cannot choose its machine.
        Rdtsc | Rdtscp | Rdpmc => ("", CLOCK),
        Syscall | Sysenter | Int => ("", SYSTEM),
        In | Insb | Insw | Insd | Out | Outsb | Outsw | Outsd => ("", SYSTEM),
        Getsec | Getsecq | Vmcall | Vmfunc | Sgdt | Sidt | Sldt | Str | Smsw => ("", OTHER),
        Retf | Iret | Iretd | Iretq | Lfs | Lgs | Lss => ("", OTHER),
        _ => match instruction.code() {
            Code::Call_m1616 | Code::Call_m1632 | Code::Call_m1664 => ("far ", OTHER),
            Code::Jmp_m1616 | Code::Jmp_m1632 | Code::Jmp_m1664 => ("far ", OTHER),
            Code::Mov_Sreg_rm16 | Code::Mov_Sreg_r32m16 | Code::Mov_Sreg_r64m16 => {
                ("segment ", OTHER)
            }
            Code::Popw_FS | Code::Popq_FS | Code::Popw_GS | Code::Popq_GS => ("segment ", OTHER),
            _ => return None,
        },
    };
    let mnemonic = format!("{:?}", instruction.mnemonic()).to_uppercase();
    Some(Refused { name: format!("{prefix}{mnemonic}"), remedy })
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    fn name(bytes: &[u8]) -> Option<String> {
        let instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
        assert_eq!((instruction.is_invalid(), instruction.len()), (false, bytes.len()));
        super::judge(&instruction).map(|refused| refused.name)
    }

    #[test]
    fn each_family_of_illegal_instructions_is_refused() {
        let illegal: [(&[u8], &str); 18] = [
            (&[0x0f, 0xa2], "CPUID"),
            (&[0x0f, 0x05], "SYSCALL"),
            (&[0x0f, 0x34], "SYSENTER"),
            (&[0xcd, 0x80], "INT"),
            (&[0x0f, 0x31], "RDTSC"),
            (&[0x0f, 0x01, 0xf9], "RDTSCP"),
            (&[0x0f, 0x33], "RDPMC"),
            (&[0xec], "IN"),
            (&[0xf3, 0x6e], "OUTSB"),
            (&[0x0f, 0x01, 0x00], "SGDT"),
            (&[0x0f, 0x01, 0xd4], "VMFUNC"),
            (&[0xff, 0x28], "far JMP"),
            (&[0x48, 0xff, 0x18], "far CALL"),
            (&[0xcb], "RETF"),
            (&[0x48, 0xcf], "IRETQ"),
            (&[0x8e, 0xe0], "segment MOV"),
            (&[0x0f, 0xa9], "segment POP"),
            (&[0x0f, 0xb2, 0x00], "LSS"),
        ];
        for (bytes, expected) in illegal {
            assert_eq!(name(bytes).as_deref(), Some(expected));
        }
    }

    #[test]
    fn their_legal_neighbours_are_not() {
        let legal: [(&[u8], &str); 7] = [
            (&[0xcc], "INT3"),
            (&[0x0f, 0x01, 0xd7], "ENCLU"),
            (&[0x0f, 0x00, 0x28], "VERW"),
            (&[0x0f, 0xc7, 0xf0], "RDRAND"),
            (&[0xff, 0x20], "near JMP"),
            (&[0x8c, 0xe0], "MOV from FS"),
            (&[0xb8, 0x0f, 0xa2, 0x0f, 0x05], "MOV of a number that spells CPUID"),
        ];
        for (bytes, what) in legal {
            assert_eq!(name(bytes), None, "{what}");
        }
    }
}
