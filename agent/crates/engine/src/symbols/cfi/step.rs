//! From a frame to its caller, by its function's description.

use gimli::{CfaRule, EvaluationResult, Location, Register, RegisterRule, UnwindContext, UnwindExpression, Value};
use tracelet_records::stack::{ADDRESS_MASK, Cursor, Rule};

use super::Description;
use super::machine::{FP, IS_ARM64, RETURN, Registers, SP};

/// An expression can loop.
const MAX_OPERATIONS: u32 = 256;

/// The part of a description that holds at one address.
struct Row {
    cfa: CfaRule<usize>,
    return_address: Option<RegisterRule<usize>>,
    frame_pointer: Option<RegisterRule<usize>>,
    /// The caller was interrupted, so its address is not one to return to.
    is_signal: bool,
}

impl Description {
    fn row(&self, address: u64) -> Option<Row> {
        let ((section, bases, own), mut context) = (self.parse()?, UnwindContext::new());
        let row = own.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        Some(Row {
            cfa: row.cfa().clone(),
            return_address: row.register(own.cie().return_address_register()),
            frame_pointer: row.register(FP),
            is_signal: own.is_signal_trampoline(),
        })
    }

    /// `None` where it takes more than a probe can do, as in a signal's frame and in some assembly code.
    pub fn rule(&self, address: u64) -> Option<Rule> {
        let row: Row = self.row(address).filter(|row| !row.is_signal)?;
        let CfaRule::RegisterAndOffset { register: base @ (SP | FP), offset: size } = row.cfa else { return None };
        let mut rule =
            Rule { size: size.try_into().ok()?, from_frame_pointer_mask: -i8::from(base == FP), ..Rule::default() };
        match row.return_address {
            Some(RegisterRule::Undefined) => return Some(Rule::default()),
            Some(RegisterRule::Offset(at)) => (rule.return_offset, rule.return_saved_mask) = (at.try_into().ok()?, -1),
            None | Some(RegisterRule::SameValue) if IS_ARM64 => rule.return_linked_mask = -1,
            _ => return None,
        }
        match row.frame_pointer {
            Some(RegisterRule::Offset(at)) => {
                (rule.frame_pointer_offset, rule.frame_pointer_saved_mask) = (at.try_into().ok()?, -1);
            }
            None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => {}
            _ => return None,
        }
        Some(rule)
    }

    /// For an address without a rule: the caller's frame, and whether a signal has interrupted it.
    pub fn step(&self, address: u64, frame: Registers<'_>, read: &impl Fn(u64) -> u64) -> Option<(Cursor, bool)> {
        let row: Row = self.row(address)?;
        let evaluate = |expression, initial| self.evaluate(expression, initial, frame, read);
        let cfa: u64 = match row.cfa {
            CfaRule::RegisterAndOffset { register, offset } => frame.get(register)?.wrapping_add_signed(offset),
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let restore = |rule: Option<RegisterRule<usize>>, own: Register| match rule {
            None | Some(RegisterRule::SameValue) => frame.get(own),
            Some(RegisterRule::Offset(offset)) => Some(read(cfa.wrapping_add_signed(offset))),
            Some(RegisterRule::ValOffset(offset)) => Some(cfa.wrapping_add_signed(offset)),
            Some(RegisterRule::Register(other)) => frame.get(other),
            Some(RegisterRule::Expression(expression)) => evaluate(expression, Some(cfa)).map(read),
            Some(RegisterRule::ValExpression(expression)) => evaluate(expression, Some(cfa)),
            Some(_) => None,
        };
        let (pc, fp) = (restore(row.return_address, RETURN)?, restore(row.frame_pointer, FP).unwrap_or(0));
        Some((Cursor { pc: pc & ADDRESS_MASK, sp: cfa, fp, link: 0 }, row.is_signal))
    }

    fn evaluate(
        &self,
        expression: UnwindExpression<usize>,
        initial: Option<u64>,
        frame: Registers<'_>,
        read: &impl Fn(u64) -> u64,
    ) -> Option<u64> {
        let (section, _, own) = self.parse()?;
        let mut evaluation = expression.get(&section).ok()?.evaluation(own.cie().encoding());
        evaluation.set_max_iterations(MAX_OPERATIONS);
        initial.into_iter().for_each(|value| evaluation.set_initial_value(value));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(frame.get(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(read(address)))
                }
                EvaluationResult::Complete => break,
                _ => return None,
            };
        }
        if let Location::Address { address } = evaluation.as_result().last()?.location { Some(address) } else { None }
    }
}
