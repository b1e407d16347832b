//! Takes a `where` expression apart. A position is a byte's index in it.

const QUOTES: [char; 2] = ['"', '\''];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Equal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Regex,
    Prefix,
    Suffix,
}

/// Each spelling, and whether it negates. A longer one comes before its own beginning.
const OPERATORS: [(&str, Operator, bool); 12] = [
    ("==", Operator::Equal, false),
    ("!=", Operator::Equal, true),
    ("<=", Operator::AtMost, false),
    (">=", Operator::AtLeast, false),
    ("^=", Operator::Prefix, false),
    ("$=", Operator::Suffix, false),
    ("!~", Operator::Regex, true),
    ("=~", Operator::Regex, false),
    ("~", Operator::Regex, false),
    ("<", Operator::Less, false),
    (">", Operator::Greater, false),
    ("=", Operator::Equal, false),
];

/// What is wrong, and where.
pub(super) type Mistake = (usize, String);

/// One comparison, with the position of each part.
pub(super) struct Term<'a> {
    pub name: (usize, &'a str),
    pub operator: (usize, Operator),
    pub is_negated: bool,
    /// The alternatives; one for a regular expression, which has its own.
    pub values: Vec<Literal>,
}

pub(super) struct Literal {
    pub at: usize,
    pub text: String,
    pub is_quoted: bool,
}

pub(super) fn terms(expression: &str) -> Result<Vec<Term<'_>>, Mistake> {
    let (mut scanner, mut terms) = (Scanner { text: expression, at: 0 }, Vec::new());
    scanner.skip_spaces();
    while !scanner.rest().is_empty() {
        terms.push(scanner.term()?);
        scanner.take(",");
    }
    Ok(terms)
}

/// The name with which `text` begins, if an operator follows it.
pub(super) fn leading_name(text: &str) -> Option<&str> {
    let mut scanner = Scanner { text, at: 0 };
    let name: &str = scanner.name();
    scanner.operator().map(|_| name)
}

/// Some shells pass on the quotes around a whole argument.
pub(super) fn without_outer_quotes(text: &str) -> &str {
    QUOTES.iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(text)
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn skip_spaces(&mut self) {
        self.at = self.text.len() - self.rest().trim_start().len();
    }

    /// Also skips the spaces after it.
    fn take(&mut self, token: &str) -> bool {
        let is_there: bool = self.rest().starts_with(token);
        if is_there {
            self.at += token.len();
            self.skip_spaces();
        }
        is_there
    }

    fn name(&mut self) -> &'a str {
        let is_within = |character: char| character.is_alphanumeric() || "._-/".contains(character);
        let name: &str = self.rest().split(|character| !is_within(character)).next().unwrap_or_default();
        self.take(name);
        name
    }

    fn operator(&mut self) -> Option<(Operator, bool)> {
        OPERATORS.iter().find(|(spelling, ..)| self.take(spelling)).map(|&(_, operator, negates)| (operator, negates))
    }

    fn term(&mut self) -> Result<Term<'a>, Mistake> {
        let name: (usize, &str) = (self.at, self.name());
        if name.1.is_empty() {
            return Err((name.0, "expected the name of a field".into()));
        }
        let operator_at: usize = self.at;
        let Some((operator, is_negated)) = self.operator() else {
            let advice: &str = "a comma within a value needs quotes around the value, or a backslash";
            return Err((operator_at, format!("expected one of == != < <= > >= ~ !~ ^= $=; {advice}")));
        };
        let mut values: Vec<Literal> = vec![self.literal(operator)?];
        while operator != Operator::Regex && self.take("|") {
            values.push(self.literal(operator)?);
        }
        if !self.rest().is_empty() && !self.rest().starts_with(',') {
            return Err((self.at, "expected a comma after the closing quote".into()));
        }
        Ok(Term { name, operator: (operator_at, operator), is_negated, values })
    }

    fn literal(&mut self, operator: Operator) -> Result<Literal, Mistake> {
        let at: usize = self.at;
        if let Some(quote) = self.rest().chars().next().filter(|first| QUOTES.contains(first)) {
            let (text, _) = self.rest()[1..].split_once(quote).ok_or((at, "this quote is not closed".to_owned()))?;
            self.at += text.len() + 2;
            self.skip_spaces();
            return Ok(Literal { at, text: text.into(), is_quoted: true });
        }
        let ends: &[char] = if operator == Operator::Regex { &[','] } else { &[',', '|'] };
        let (mut text, mut characters) = (String::new(), self.rest().chars().peekable());
        while let Some(character) = characters.next_if(|next| !ends.contains(next)) {
            let escaped: Option<char> = characters.next_if(|next| character == '\\' && ends.contains(next));
            self.at += character.len_utf8() + usize::from(escaped.is_some());
            text.push(escaped.unwrap_or(character));
            if character == '\\' && escaped.is_none() && characters.peek().is_none() {
                return Err((self.at - 1, "a backslash at the end escapes nothing".into()));
            }
            // An escaped backslash does not escape what follows it.
            if character == '\\' && escaped.is_none() && characters.next_if_eq(&'\\').is_some() {
                self.at += 1;
                text.extend((operator == Operator::Regex).then_some('\\'));
            }
        }
        text.truncate(text.trim_end().len());
        Ok(Literal { at, text, is_quoted: false })
    }
}
